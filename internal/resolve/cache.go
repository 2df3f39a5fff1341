package resolve

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
)

// A moment is a reading of the monotonic clock.
type moment = time.Duration

// A clock tells the moment.
type clock func() moment

// A keep says how long a cache may hold a value, and how many bytes it counts for.
type keep struct {
	life time.Duration // 0 for as long as there is room
	size int
}

// A cache loads each value once, however many goroutines want it. Readers take
// no lock: a load replaces the whole map, which is cheap beside the request
// that it takes.
type cache[K comparable, V any] struct {
	// load's errors are not cached, so that an outage ends when the server is
	// back. A lasting failure is part of V.
	load    func(context.Context, K) (V, keep, error)
	now     clock
	room    int // in bytes
	entries atomic.Pointer[map[K]*entry[V]]

	mu      sync.Mutex
	size    int
	flights map[K]*flight[V]
}

const (
	maxEntries  = 12_000
	defaultRoom = 8 << 20
)

type entry[V any] struct {
	value          V
	size           int
	asked, expires moment
	used           atomic.Int64 // the second of the last hit
}

// A flight is a load under way.
type flight[V any] struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	entry   *entry[V]
	err     error
}

func newCache[K comparable, V any](now clock, load func(context.Context, K) (V, keep, error)) *cache[K, V] {
	c := &cache[K, V]{load: load, now: now, room: defaultRoom, flights: map[K]*flight[V]{}}
	c.entries.Store(&map[K]*entry[V]{})
	return c
}

// get returns a value that has not expired at now.
func (c *cache[K, V]) get(ctx context.Context, key K, now moment) (V, error) {
	return c.getSince(ctx, key, now, 0)
}

// getSince is get for a value whose load began no earlier than since.
func (c *cache[K, V]) getSince(ctx context.Context, key K, now, since moment) (V, error) {
	e := c.hit(key, now, since)
	for e == nil || e.asked < since {
		var err error
		if e, err = c.await(ctx, key, now, since); err != nil {
			var none V
			return none, err
		}
	}
	return e.value, nil
}

func (c *cache[K, V]) hit(key K, now, since moment) *entry[V] {
	e := (*c.entries.Load())[key]
	if e == nil || now >= e.expires || e.asked < since {
		return nil
	}
	// Writing only once a second leaves the memory shared between cores.
	if second := int64(now / time.Second); e.used.Load() < second {
		e.used.Store(second)
	}
	return e
}

// await joins or starts the load of a key. The load is cancelled only when
// all who wait for it have given up.
func (c *cache[K, V]) await(ctx context.Context, key K, now, since moment) (*entry[V], error) {
	if !decode.MayWait(ctx) {
		return nil, decode.ErrWouldWait
	}
	c.mu.Lock()
	if e := c.hit(key, now, since); e != nil {
		c.mu.Unlock()
		return e, nil
	}
	if err := ctx.Err(); err != nil {
		c.mu.Unlock()
		return nil, err
	}
	f := c.flights[key]
	if f == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		f = &flight[V]{cancel: cancel, done: make(chan struct{})}
		c.flights[key] = f
		go c.fly(shared, key, f)
	}
	f.waiters++
	c.mu.Unlock()

	select {
	case <-f.done:
		return f.entry, f.err
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		if f.waiters--; f.waiters == 0 {
			c.land(key, f)
		}
		return nil, ctx.Err()
	}
}

func (c *cache[K, V]) fly(ctx context.Context, key K, f *flight[V]) {
	defer close(f.done)
	asked := c.now()
	value, keep, err := c.load(ctx, key)
	now := c.now()
	// One outsized value may stay without driving out all the others.
	f.entry, f.err = &entry[V]{value: value, size: min(keep.size, c.room/2), asked: asked, expires: math.MaxInt64}, err
	if keep.life > 0 {
		f.entry.expires = now + keep.life
	}
	f.entry.used.Store(int64(now / time.Second))

	c.mu.Lock()
	defer c.mu.Unlock()
	// A cancelled load may have skipped steps whose failure it ignores.
	if err == nil && ctx.Err() == nil {
		c.store(key, f.entry, now)
	}
	c.land(key, f)
}

func (c *cache[K, V]) land(key K, f *flight[V]) {
	f.cancel()
	if c.flights[key] == f {
		delete(c.flights, key)
	}
}

func (c *cache[K, V]) store(key K, e *entry[V], now moment) {
	entries := maps.Clone(*c.entries.Load())
	c.remove(entries, key)
	if c.size += e.size; len(entries) >= maxEntries || c.size > c.room {
		c.makeRoom(entries, now)
	}
	entries[key] = e
	c.entries.Store(&entries)
}

// evict drops the value of key if isStale says so.
func (c *cache[K, V]) evict(key K, isStale func(V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := (*c.entries.Load())[key]; e != nil && isStale(e.value) {
		entries := maps.Clone(*c.entries.Load())
		c.remove(entries, key)
		c.entries.Store(&entries)
	}
}

func (c *cache[K, V]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.size = 0
	c.entries.Store(&map[K]*entry[V]{})
}

// values yields what the cache holds now, expired or not.
func (c *cache[K, V]) values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, e := range *c.entries.Load() {
			if !yield(e.value) {
				return
			}
		}
	}
}

func (c *cache[K, V]) remove(entries map[K]*entry[V], key K) {
	if old := entries[key]; old != nil {
		c.size -= old.size
		delete(entries, key)
	}
}

// makeRoom drops what has expired, and then what was used longest ago, until a
// tenth of the cache is free.
func (c *cache[K, V]) makeRoom(entries map[K]*entry[V], now moment) {
	type candidate struct {
		key  K
		used int64
	}
	var live []candidate
	for key, e := range entries {
		if now >= e.expires {
			c.remove(entries, key)
		} else {
			live = append(live, candidate{key, e.used.Load()})
		}
	}
	slices.SortFunc(live, func(a, b candidate) int { return cmp.Compare(a.used, b.used) })
	for _, oldest := range live {
		if len(entries) <= maxEntries*9/10 && c.size <= c.room/10*9 {
			return
		}
		c.remove(entries, oldest.key)
	}
}
