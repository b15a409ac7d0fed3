// Package termtext turns the bytes that programs print into text: whole
// characters, without escape codes, or cut to a length.
package termtext

import "unicode/utf8"

// Tail is how many final bytes [Partial] and [Unsettled] need to see.
const Tail = 256

// Partial counts the final bytes of p that begin a character and do not end it.
func Partial(p []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(p); n++ {
		if tail := p[len(p)-n:]; utf8.RuneStart(tail[0]) {
			if utf8.FullRune(tail) {
				return 0
			}
			return n
		}
	}
	return 0
}

// Unsettled counts the final bytes of p whose plain form depends on what
// follows: part of a character or escape code, or a carriage return.
func Unsettled(p []byte) int {
	var s scanner
	settled := 0
	for i, b := range p {
		s.visible(b)
		if s.state == ground && b != '\r' {
			settled = i + 1
		}
	}
	return len(p) - settled + Partial(p[:settled])
}
