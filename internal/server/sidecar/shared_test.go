package sidecar

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// readsInTenMinutes lets clients ask in a loop, on a fake clock.
func readsInTenMinutes(t *testing.T, clients int, cost time.Duration, ask func(context.Context, *shared[int])) int {
	var reads atomic.Int32
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		s := &shared[int]{life: ctx, take: func(ctx context.Context) (int, time.Duration, error) {
			return int(reads.Add(1)), cost, sleep(ctx, cost)
		}}
		var all sync.WaitGroup
		for client := range clients {
			all.Go(func() {
				for sleep(ctx, 300*time.Millisecond+time.Duration(client)*time.Millisecond) == nil {
					ask(ctx, s)
				}
			})
		}
		all.Wait()
	})
	return int(reads.Load())
}

func TestNoClientMakesTheTargetCollectInALoop(t *testing.T) {
	for name, ask := range map[string]func(context.Context, *shared[int]){
		"scrapes": func(ctx context.Context, s *shared[int]) { _, _ = s.recent(ctx) },
		"deltas":  func(ctx context.Context, s *shared[int]) { _, _ = s.since(ctx, time.Now()) },
	} {
		if reads := readsInTenMinutes(t, 50, time.Millisecond, ask); reads < 500 || reads > 604 {
			t.Errorf("%s of a small heap: %d reads in 600 seconds", name, reads)
		}
		if reads := readsInTenMinutes(t, 50, time.Second, ask); reads < 15 || reads > 20 {
			t.Errorf("%s of a heap that takes a second: %d reads in 600 seconds", name, reads)
		}
	}
}

func TestMetricsShareACostlyReadOnce(t *testing.T) {
	for cost, want := range map[time.Duration][2]int{time.Millisecond: {2, 3}, 100 * time.Millisecond: {1, 2}} {
		synctest.Test(t, func(t *testing.T) {
			reads := 0
			s := &shared[int]{life: t.Context(), take: func(context.Context) (int, time.Duration, error) {
				reads++
				return reads, cost, nil
			}}
			_, _ = s.recent(t.Context())
			var got [2]int
			for i := range got {
				time.Sleep(3 * time.Second)
				got[i], _ = s.level(t.Context())
			}
			if got != want {
				t.Errorf("at %v a read, the metrics got reads %v, want %v", cost, got, want)
			}
		})
	}
}

func TestAClientThatLeavesDoesNotCancelTheRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		s := &shared[int]{life: t.Context(), take: func(ctx context.Context) (int, time.Duration, error) {
			reads++
			return reads, 0, sleep(ctx, time.Second)
		}}
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := s.recent(impatient); err == nil {
			t.Error("the first client should have given up")
		}
		if got, err := s.recent(t.Context()); got != 1 || err != nil {
			t.Errorf("got read %d, %v", got, err)
		}
	})
}
