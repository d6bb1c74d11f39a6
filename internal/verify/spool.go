package verify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
)

// digest is a 128-bit hash of a row, or the sum of those of several rows. That of no rows is zero.
type digest [2]uint64

func (d *digest) add(other digest) {
	d[0] += other[0]
	d[1] += other[1]
}

// The seeds are new in each process, so no data can be made to collide.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func computeDigest(data []byte) digest {
	return digest{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
}

const bucketCount = 1 << 19

func getBucket(key []byte) int { return int(maphash.Bytes(seeds[0], key) % bucketCount) }

// spool holds the key and digest of each row of one side: summed by bucket in memory, and individually in a file.
// So each database is read once, in any order, and only the buckets whose sums differ are searched.
type spool struct {
	sums [bucketCount]digest
	// sizes holds the memory that each bucket's keys would take.
	sizes    [bucketCount]uint32
	rowCount int64

	file   *os.File
	writer *bufio.Writer
}

const (
	spoolBufferBytes = 256 << 10
	// mapEntryOverheadBytes is about what a map takes for an entry, besides the key's bytes.
	mapEntryOverheadBytes = 96
)

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "walclock-verify-")
	if err == nil {
		err = os.Remove(file.Name()) // it lasts until it is closed, however the process ends
	}
	if err != nil {
		return nil, wrapSpoolError(err)
	}
	return &spool{file: file, writer: bufio.NewWriterSize(file, spoolBufferBytes)}, nil
}

func wrapSpoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store row digests in a temporary file: %w. Set TMPDIR to a directory with free space", err)
}

func (s *spool) close() { _ = s.file.Close() }

func (s *spool) addRow(key []byte, d digest) error {
	bucket := getBucket(key)
	s.sums[bucket].add(d)
	s.sizes[bucket] = min(s.sizes[bucket]+uint32(len(key))+mapEntryOverheadBytes, 1<<30)
	s.rowCount++
	entry := binary.AppendUvarint(s.writer.AvailableBuffer(), uint64(len(key)))
	entry = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(entry, d[0]), d[1])
	_, err := s.writer.Write(append(entry, key...))
	return wrapSpoolError(err)
}

func (s *spool) forEachEntry(visit func(key []byte, d digest)) error {
	if err := s.writer.Flush(); err != nil {
		return wrapSpoolError(err)
	}
	const digestBytes = 16
	reader := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, 1<<62), spoolBufferBytes)
	for entry := []byte(nil); ; {
		length, err := binary.ReadUvarint(reader)
		if errors.Is(err, io.EOF) {
			return nil
		}
		entry = append(entry[:0], make([]byte, digestBytes+length)...)
		if err == nil {
			_, err = io.ReadFull(reader, entry)
		}
		if err != nil {
			return wrapSpoolError(err)
		}
		visit(entry[digestBytes:], digest{binary.LittleEndian.Uint64(entry), binary.LittleEndian.Uint64(entry[8:])})
	}
}

// mismatch is a key, with the sums of its rows on each side.
type mismatch struct {
	key            string
	source, target digest
}

// forEachMismatchBatch yields the keys whose digests differ between source and target, in batches of about maxBytes.
// It stops when yield returns false.
func forEachMismatchBatch(source, target *spool, maxBytes int64, yield func([]mismatch) (bool, error)) error {
	for next := 0; next < bucketCount; {
		var isSelected [bucketCount]bool
		size := int64(0)
		for ; next < bucketCount && size < maxBytes; next++ {
			isSelected[next] = source.sums[next] != target.sums[next]
			if isSelected[next] {
				size += int64(max(source.sizes[next], target.sizes[next]))
			}
		}
		if size == 0 {
			return nil
		}
		sums := map[string]*[2]digest{}
		for side, s := range []*spool{source, target} {
			err := s.forEachEntry(func(key []byte, d digest) {
				if !isSelected[getBucket(key)] {
					return
				}
				if sums[string(key)] == nil {
					sums[string(key)] = new([2]digest)
				}
				sums[string(key)][side].add(d)
			})
			if err != nil {
				return err
			}
		}
		var mismatches []mismatch
		for key, pair := range sums {
			if pair[0] != pair[1] {
				mismatches = append(mismatches, mismatch{key, pair[0], pair[1]})
			}
		}
		shouldContinue, err := yield(mismatches)
		if !shouldContinue || err != nil {
			return err
		}
	}
	return nil
}
