package envelope

import (
	"reflect"
	"sync"
	"unsafe"
)

// Arena allocates bytes and values that stay valid until Reset, after which any goroutine may reuse their memory. The
// zero Arena is ready to use.
type Arena struct {
	bytes  Slab[byte]
	values Slab[Value]
}

// Bytes returns n bytes with unspecified contents.
func (a *Arena) Bytes(n int) []byte { return a.bytes.Allocate(n) }

// Copy returns a copy of b.
func (a *Arena) Copy(b []byte) []byte {
	out := a.bytes.Allocate(len(b))
	copy(out, b)
	return out
}

// Values returns n NULL values.
func (a *Arena) Values(n int) []Value {
	out := a.values.Allocate(n)
	clear(out)
	return out
}

// UninitializedValues returns n values with unspecified contents.
func (a *Arena) UninitializedValues(n int) []Value { return a.values.Allocate(n) }

// Clone returns a copy of v that borrows only from the arena.
func (a *Arena) Clone(v Value) Value {
	switch v.State() {
	case StateBytes:
		return BytesValue(a.Copy(v.Bytes()))
	case StateItems:
		items := a.values.Allocate(int(v.num))
		for i, item := range v.Items() {
			items[i] = a.Clone(item)
		}
		return ItemsValue(items).WithLowerBound(v.LowerBound())
	default:
		return v
	}
}

// Size returns how many bytes have been allocated since Reset.
func (a *Arena) Size() int { return a.bytes.Size() + a.values.Size() }

// Reset releases all allocations.
func (a *Arena) Reset() {
	a.bytes.Reset()
	a.values.Reset()
}

const (
	privateChunkBytes = 8 << 10
	pooledChunkBytes  = 128 << 10
)

// chunkPools holds a pool of free chunks for each element type. The garbage collector empties idle pools.
var chunkPools sync.Map

func getChunkPool[T any]() *sync.Pool {
	pool, ok := chunkPools.Load(reflect.TypeFor[T]())
	if !ok {
		pool, _ = chunkPools.LoadOrStore(reflect.TypeFor[T](),
			&sync.Pool{New: func() any { return new(make([]T, getChunkLength[T]())) }})
	}
	return pool.(*sync.Pool)
}

func getChunkLength[T any]() int { return pooledChunkBytes / sizeOf[T]() }

func sizeOf[T any]() int {
	var element T
	return int(unsafe.Sizeof(element))
}

// Slab allocates slices of T: first from a small private chunk, which is enough for most rows, and then from pooled
// chunks, which Reset returns to the pool. The zero Slab is ready to use.
type Slab[T any] struct {
	_              [0]sync.Mutex // makes vet reject a copy, which would release its chunks twice
	privateChunk   []T
	pooledChunks   []*[]T
	free           []T
	allocatedCount int
}

// Allocate returns n elements with unspecified contents. The result is never nil.
func (s *Slab[T]) Allocate(n int) []T {
	s.allocatedCount += n
	if s.privateChunk == nil {
		s.privateChunk = make([]T, privateChunkBytes/sizeOf[T]())
		s.free = s.privateChunk
	}
	if n > len(s.free) {
		if n > getChunkLength[T]()/4 {
			// Large slices are not pooled, so that the memory of one large row is garbage collected.
			return make([]T, n)
		}
		chunk := getChunkPool[T]().Get().(*[]T)
		s.pooledChunks = append(s.pooledChunks, chunk)
		s.free = *chunk
	}
	out := s.free[:n:n]
	s.free = s.free[n:]
	return out
}

// Size returns how many bytes have been allocated since Reset.
func (s *Slab[T]) Size() int { return s.allocatedCount * sizeOf[T]() }

// Reset releases all allocations.
func (s *Slab[T]) Reset() {
	for i, chunk := range s.pooledChunks {
		getChunkPool[T]().Put(chunk)
		s.pooledChunks[i] = nil
	}
	s.pooledChunks = s.pooledChunks[:0]
	s.free = s.privateChunk
	s.allocatedCount = 0
}
