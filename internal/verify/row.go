package verify

import (
	"encoding/binary"
	"strings"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/sink/driver"
)

// row is one row of a target table as it is stored, or as it is expected. A reader reuses it for the next row.
type row struct {
	// key holds the table's name and the key's texts. Without a key, a digest of the whole row replaces them.
	key    []byte
	digest digest
	// texts are canonical, with nil for NULL.
	texts [][]byte
	// writerXID is the xmin of a source row, and table is the table of a target row.
	writerXID sourcedb.XID
	table     driver.TableName

	encoded []byte
}

// appendText appends text with a length prefix, so that a sequence of texts is unambiguous.
func appendText(dst, text []byte) []byte {
	if text == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(text))+1), text...)
}

// splitKey returns the texts in a row's key, with nil for NULL. The first is the table's name.
func splitKey(key string) (texts []*string) {
	for key != "" {
		length, n := binary.Uvarint([]byte(key[:min(len(key), binary.MaxVarintLen64)]))
		texts = append(texts, nil)
		key = key[n:]
		if length > 0 {
			texts[len(texts)-1] = new(key[:length-1])
			key = key[length-1:]
		}
	}
	return texts
}

// getKeyValues returns the texts of the key's columns.
func getKeyValues(key string) []*string { return splitKey(key)[1:] }

// appendTable appends the table's part of a row key. getKeyTable parses it.
func appendTable(dst []byte, name driver.TableName) []byte {
	return append(append(append(dst, name.Schema...), 0), name.Name...)
}

func getKeyTable(key string) driver.TableName {
	schema, name, _ := strings.Cut(*splitKey(key)[0], "\x00")
	return driver.TableName{Schema: schema, Name: strings.TrimSuffix(name, retainedSuffix)}
}

// setValues fills in the row. key holds the indexes of the key columns in texts.
func (r *row) setValues(table []byte, key []int, texts [][]byte) {
	r.texts = texts
	r.encoded = appendText(r.encoded[:0], table)
	r.key = append(r.key[:0], r.encoded...)
	for _, text := range texts {
		r.encoded = appendText(r.encoded, text)
	}
	r.digest = computeDigest(r.encoded)
	for _, index := range key {
		r.key = appendText(r.key, texts[index])
	}
	if len(key) == 0 {
		var rowDigest [16]byte
		binary.LittleEndian.PutUint64(rowDigest[:], r.digest[0])
		binary.LittleEndian.PutUint64(rowDigest[8:], r.digest[1])
		r.key = appendText(r.key, rowDigest[:])
	}
}
