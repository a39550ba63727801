package peer

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pcfs/blockcache"
	"pcfs/s3src"
)

const blockSize = blockcache.SlotSize

func TestFirstMissGoesToS3WhileDiscoveryRuns(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		a, b, v := s.add(), s.add(), files(1)[0]
		b.hold(v)
		f := a.miss(v)
		first := a.finish(f)
		equal(t, "the wait for S3", first.s3At, 0)
		equal(t, "noted a discovery", slices.Contains(first.notes, blockcache.Discovered), true)
		second := a.read(v)
		equal(t, "the second read's source", second.from, b.Addr())
		equal(t, "its GETs", second.gets, 0)
		equal(t, "noted the win", slices.Contains(second.notes, blockcache.PeerWonRace), true)
		a.expect(map[string]int64{
			"peer_lazy_fetch_triggered": 1, "cached_remote_reader_peer_read": 1, "peer_race_peer_win": 1, "peer_race_s3_win": 0,
			"peer_same_compute_group_read": 1, "peer_cross_compute_group_read": 0, "peer_cache_reader_peer_latency_count": 1,
		})
		b.expect(map[string]int64{"file_cache_get_by_peer_num": 1, "file_cache_get_by_peer_success_num": 1, "pcfs_peer_served_bytes": 100})
	})
}

func TestRace(t *testing.T) {
	for name, c := range map[string]struct {
		setting     string
		peer        time.Duration
		gets        int
		s3At, took  time.Duration
		peerWins    bool
		metric      string
		cancelledS3 bool
	}{
		"a peer within its head start spares S3": {peer: 19 * ms, took: 19 * ms, peerWins: true, metric: "peer_race_peer_win"},
		"a late peer still beats S3":             {peer: 35 * ms, gets: 1, s3At: 20 * ms, took: 35 * ms, peerWins: true, cancelledS3: true, metric: "pcfs_peer_race_hedged"},
		"S3 beats a slow peer":                   {peer: time.Second, gets: 1, s3At: 20 * ms, took: 50 * ms, metric: "pcfs_peer_race_s3_win_slower"},
		"a longer head start":                    {setting: "peer_race_hedge_delay_ms=40", peer: 35 * ms, took: 35 * ms, peerWins: true, metric: "peer_race_peer_win"},
		"no head start":                          {setting: "peer_race_hedge_delay_ms=0", peer: ms, gets: 1, took: ms, peerWins: true, cancelledS3: true, metric: "pcfs_peer_race_hedged"},
		"no race":                                {setting: "enable_peer_s3_race=false", peer: time.Second, took: time.Second, peerWins: true, metric: "pcfs_peer_sequential_reads"},
		"no race, and a silent peer":             {setting: "enable_peer_s3_race=false", peer: time.Hour, gets: 1, s3At: callTimeout, took: callTimeout + s3Latency, metric: "pcfs_peer_read_failed"},
		"no peer read":                           {setting: "enable_cache_read_from_peer=false", gets: 1, took: s3Latency},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *sim) {
				v := files(1)
				a, b := s.pair(v, slices.DeleteFunc([]string{c.setting}, func(s string) bool { return s == "" })...)
				b.slow(c.peer)
				got := a.read(v[0])
				equal(t, "GETs", got.gets, c.gets)
				equal(t, "S3's start", got.s3At, c.s3At)
				equal(t, "time", got.took, c.took)
				equal(t, "the peer won", got.from == b.Addr(), c.peerWins)
				equal(t, "S3 was cancelled", got.s3Stopped, c.cancelledS3)
				if c.metric != "" {
					a.expect(map[string]int64{c.metric: 1})
				}
				// A loser has been cancelled, and so has left its place.
				a.expect(map[string]int64{"pcfs_peer_races": 0})
				equal(t, "requests being served", len(b.queue.turns), 0)
			})
		})
	}
}

func TestPeerReadSwitchesAtRunTime(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		v := files(2)
		a, b := s.pair(v[:1])
		a.set("enable_cache_read_from_peer", "false")
		equal(t, "the source when off", a.read(v[0]).from, "")
		a.hold(v[1])
		b.find(v[1])
		equal(t, "it still serves", b.read(v[1]).from, a.Addr())
		a.set("enable_cache_read_from_peer", "true")
		equal(t, "the source when on", a.read(v[0]).from, b.Addr())
	})
}

func TestS3StartsOnceEveryCandidateHasMissed(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		a, _ := s.pair([]s3src.Version{file("t/held", 1)})
		equal(t, "the wait for S3", a.read(file("t/other", 1)).s3At, 0)
		a.expect(map[string]int64{
			"peer_race_s3_win": 1, "pcfs_peer_race_s3_win_missed": 1, "pcfs_peer_race_s3_win_slower": 0,
			"pcfs_peer_read_missed": 1, "pcfs_peer_race_hedged": 0,
		})
	})
}

func TestBlocksComeFromWhoeverHasThem(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		a, b, c, v := s.add(), s.add(), s.add("group=other"), file("t/f", 2*blockSize+7)
		b.holdBlocks(v, 2)
		c.holdBlocks(v, 0)
		a.find(v)
		got := a.read(v)
		equal(t, "blocks from peers", got.fromPeers, 2)
		equal(t, "GETs", got.gets, 1)
		a.expect(map[string]int64{"peer_same_compute_group_read": 1, "peer_cross_compute_group_read": 1})
	})
}

func TestAPeerFasterThanS3HoldsItBack(t *testing.T) {
	// S3 is taken to need 15.6 ms for a block.
	for perBlock, gets := range map[time.Duration]int{12 * ms: 0, 19 * ms: 1} {
		simulate(t, func(t *testing.T, s *sim) {
			v := file("t/f", 4*blockSize)
			a, b := s.pair([]s3src.Version{v})
			b.slow(perBlock)
			equal(t, "GETs at "+perBlock.String()+" a block", a.read(v).gets, gets)
		})
	}
}

func TestMissesBeyondTheRaceLimitAreSequential(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		v := files(3)
		a, b := s.pair(v, "max_concurrent_peer_races=2")
		b.slow(80 * ms)
		got := a.readAll(v)
		equal(t, "GETs of the second", got[1].gets, 1)
		equal(t, "GETs of the third", got[2].gets, 0)
		a.expect(map[string]int64{"pcfs_peer_sequential_reads": 1, "peer_race_s3_win": 2, "peer_race_peer_win": 0})
	})
}

func TestS3LegsAreLimited(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		v := files(2)
		a, b := s.pair(v, "max_peer_race_s3_thread_num=1")
		b.slow(time.Second)
		got := a.readAll(v)
		equal(t, "the first leg's start", got[0].s3At, 20*ms)
		equal(t, "the second's", got[1].s3At.Round(ms), 50*ms)
	})
}

func TestAHurriedFetchDoesNotWaitForAPeer(t *testing.T) {
	for _, setting := range []string{"peer_race_hedge_delay_ms=4000", "enable_peer_s3_race=false"} {
		simulate(t, func(t *testing.T, s *sim) {
			v := files(1)
			a, b := s.pair(v, setting)
			b.slow(time.Hour)
			f := a.miss(v[0])
			time.AfterFunc(3*ms, func() { close(f.hurried) })
			equal(t, "time", a.finish(f).took, 3*ms+s3Latency)
		})
	}
}

func TestWhenS3Fails(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		v := files(1)
		a, b := s.pair(v)
		b.slow(time.Second)
		f := a.miss(v[0])
		f.s3Err = errors.New("S3 is down")
		equal(t, "the source", a.finish(f).from, b.Addr())

		f = a.miss(file("t0/other", 1))
		f.s3Err = s3src.ErrChanged
		if err := a.fetch(t.Context(), f.version, f); !errors.Is(err, s3src.ErrChanged) {
			t.Errorf("with no peer to help, the error is %v, want S3's", err)
		}
	})
}

func TestAnAbandonedFetchSaysNothingOfThePeer(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		v := files(1)
		a, b := s.pair(v)
		b.slow(time.Hour)
		for range 10 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(25*ms, cancel)
			if err := a.fetch(ctx, v[0], a.miss(v[0])); !errors.Is(err, context.Canceled) {
				t.Fatalf("err = %v", err)
			}
		}
		a.expect(map[string]int64{"cached_remote_reader_peer_read": 10, "pcfs_peer_read_failed": 0, "pcfs_peer_read_missed": 0, "peer_race_s3_win": 0})
		equal(t, "candidates", a.candidates(v[0]), b.Addr())
	})
}

func TestCallsWaitForRoomInTheReceiveBudget(t *testing.T) {
	simulate(t, func(t *testing.T, s *sim) {
		v := file("t/f", blockSize)
		a, b := s.add(), s.add("brpc_peer_fetch_pool_threads=1000")
		b.hold(v)
		a.find(v)
		b.slow(time.Hour)
		go func() {
			time.Sleep(10 * ms)
			synctest.Wait()
			equal(t, "calls at once", len(b.queue.turns), receiveBudget/(streamWindow+pieceLen))
		}()
		ctx, cancel := context.WithTimeout(t.Context(), 15*ms)
		defer cancel()
		for range 100 {
			go func() { _ = a.fetch(ctx, v, a.miss(v)) }()
		}
		time.Sleep(20 * ms)
	})
}
