package resolve

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoadOutlivesTheCallerThatStartedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loads := 0
		c := newCache(func() moment { return 0 }, func(ctx context.Context, key int) (int, keep, error) {
			loads++
			time.Sleep(time.Minute)
			return key, keep{}, ctx.Err()
		})
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			if _, err := c.get(impatient, 7, 0); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the first caller got %v", err)
			}
		}()
		synctest.Wait()
		if got, err := c.get(t.Context(), 7, 0); got != 7 || err != nil || loads != 1 {
			t.Errorf("the second caller got %d, %v after %d loads", got, err, loads)
		}
	})
}

func TestCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	for name, c := range map[string]struct{ size, keys, most int }{
		"by bytes": {1 << 20, 100, defaultRoom >> 20},
		"by count": {0, maxEntries + 100, maxEntries},
	} {
		t.Run(name, func(t *testing.T) {
			var now moment
			loads := map[int]int{}
			cache := newCache(func() moment { return now }, func(_ context.Context, key int) (int, keep, error) {
				loads[key]++
				return key, keep{size: c.size}, nil
			})
			for key := range c.keys {
				now += time.Second
				must(cache.get(t.Context(), key, now))
				must(cache.get(t.Context(), 0, now))
				if n := len(*cache.entries.Load()); n > c.most || cache.size != n*c.size {
					t.Fatalf("%d entries of %d bytes", n, cache.size)
				}
			}
			must(cache.get(t.Context(), 1, now))
			if loads[0] != 1 || loads[1] != 2 {
				t.Errorf("the busy key was loaded %d times, and an idle one %d times", loads[0], loads[1])
			}
		})
	}
}
