//go:build race

package wasicmd_test

const raceDetector = true
