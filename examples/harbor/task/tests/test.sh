#!/bin/bash
reward=0
python3 -m pytest /tests/test_total.py && reward=1
echo $reward >/logs/verifier/reward.txt
