package trust

import (
	"bytes"
	"encoding/pem"
	"io"
)

// maxFileBytes bounds what is read of a file of certificates or settings.
const maxFileBytes = 2 << 20

// readAndClose returns the start of a file, up to [maxFileBytes].
func readAndClose(file io.ReadCloser) []byte {
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxFileBytes)) // what was read is of use
	return text
}

// decodeBundle returns the certificates in a PEM file, and nothing else of it.
func decodeBundle(text []byte) (certificates [][]byte) {
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

func encodeBundle(certificates [][]byte) (text []byte) {
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}
