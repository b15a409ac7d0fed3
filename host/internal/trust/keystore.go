package trust

import (
	"crypto/sha1" //nolint:gosec // the format's checksum
	"encoding/binary"
	"strconv"
)

// encodeKeyStore returns certificates as a Java trust store in the JKS format,
// which every JDK reads with no password. It has the usual one, "changeit".
func encodeKeyStore(certificates [][]byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	var store []byte
	number := func(n uint32) { store = binary.BigEndian.AppendUint32(store, n) }
	text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(certificates)))
	for i, der := range certificates {
		number(trustedCertificate)
		text(strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, 0) // its date
		text("X.509")
		number(uint32(len(der)))
		store = append(store, der...)
	}
	// The checksum covers the password in UTF-16, and a phrase that the format fixes.
	sum := sha1.Sum(append([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store...)) //nolint:gosec // as above
	return append(store, sum[:]...)
}
