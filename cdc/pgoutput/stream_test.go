package pgoutput

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func appendFrame(frames, message []byte) []byte {
	frames = bigEndian.AppendUint32(append(frames, 'd'), uint32(4+xlogDataHeaderBytes+len(message)))
	return slices.Concat(frames, []byte{'w'}, make([]byte, xlogDataHeaderBytes-1), message)
}

func buildTransaction(changeCount int) []byte {
	frames := appendFrame(nil, append([]byte{'B'}, make([]byte, beginBytes-1)...))
	for range changeCount {
		frames = appendFrame(frames, AppendTuple([]byte("I\x00\x00\x00\x01N"), [][]byte{[]byte("value"), nil}))
	}
	return appendFrame(frames, append([]byte{'C'}, make([]byte, commitBytes-1)...))
}

func TestStream_TakeReturnsWholeTransactionsForAnyReadSizes(t *testing.T) {
	first := buildTransaction(1)
	all := slices.Concat(first, buildTransaction(2))
	rapid.Check(t, func(t *rapid.T) {
		stream := &Stream{queue: newFrameQueue()}
		var unread, taken []byte
		for offset := 0; offset < len(all); {
			readBytes := rapid.IntRange(1, len(all)-offset).Draw(t, "readBytes")
			unread = append(unread, all[offset:offset+readBytes]...)
			offset += readBytes
			usedBytes, _, err := stream.enqueueFrames(unread)
			unread = unread[usedBytes:]
			taken = append(taken, stream.Take(nil)...)
			if err != nil || !slices.Contains([]int{0, len(first), len(all)}, len(taken)) {
				t.Fatalf("took %d bytes, expected whole transactions; error %v", len(taken), err)
			}
		}
		if !slices.Equal(taken, all) {
			t.Fatal("the frames that were taken differ from those that were read")
		}
	})
}
