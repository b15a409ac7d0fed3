package main

// Helpers for the records that the plugin stores and shows.

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// putRecord stores a value as JSON.
func putRecord(t *pdk.Task, where abi.PutArgs, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.StorePut, where, data)
	}
	return err
}

// getRecord reads what [putRecord] has stored. It finds nothing if the owner is gone.
func getRecord[T any](t *pdk.Task, owner abi.Handle, key string) (value T, found bool, _ error) {
	_, data, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: owner, Key: key}, nil)
	if abi.CodeOf(err) == abi.CodeNotFound || pdk.Gone(err) {
		return value, false, nil
	} else if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err == nil, err
}

// newUUID returns a UUID of version 7, which sorts by its time.
func newUUID(t *pdk.Task) string {
	var random [10]byte
	_, _ = rand.Read(random[:]) // it never fails
	random[0], random[2] = random[0]&0x0f|0x70, random[2]&0x3f|0x80
	now := t.Date().UnixMilli()
	return fmt.Sprintf("%08x-%04x-%x-%x-%x", now>>16, now&0xffff, random[:2], random[2:4], random[4:])
}

func isoTime(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }
