package activity

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pcfs/blockcache"
	"pcfs/internal/control"
	"pcfs/s3src"
)

func file(key string) s3src.Version {
	return s3src.Version{Key: "lake/" + key, Size: blockcache.SlotSize + 7}
}

func TestFiveMinutesAreRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fromS3 atomic.Int64
		r := New("lake/")
		defer r.Close()
		go r.Run(func() control.ByteCounts { return control.ByteCounts{S3: fromS3.Load()} })
		r.Opened(file("t/f"))
		time.Sleep(1500 * time.Millisecond)
		fromS3.Add(100)
		time.Sleep(2 * time.Second)
		if got := r.Report("").Seconds; !slices.Equal(got, []control.ByteCounts{{}, {S3: 100}, {}}) {
			t.Errorf("seconds: %v", got)
		}
		time.Sleep(4 * time.Minute)
		if got := r.Report("").Hot; len(got) != 1 {
			t.Errorf("after four minutes: %v", got)
		}
		time.Sleep(time.Minute)
		if got := r.Report(""); len(got.Hot) != 0 || !slices.Equal(got.Seconds, make([]control.ByteCounts, 300)) {
			t.Errorf("after five: %v", got)
		}
	})
}

func TestHotTablets(t *testing.T) {
	r := New("lake/")
	for _, key := range []string{"top", "t/a/f", "t/a/g", "t/a/f", "tt/f", "data/1/7/rowset2/0.dat", "data/1/7/rowset1/0.dat"} {
		r.Opened(file(key))
	}
	r.Observe(blockcache.Event{Version: file("t/b/f"), Index: 1})
	r.Observe(blockcache.Event{Version: file("t/b/f"), From: blockcache.Origin{Peer: "p"}})
	r.Observe(blockcache.Event{Version: file("t/c/f"), Kind: blockcache.Changed})
	for under, want := range map[string][]control.HotTablet{
		"t": {
			{Path: "t/a", ID: s3src.TabletID("lake/t/a/"), Opens: 3},
			{Path: "t/b", ID: s3src.TabletID("lake/t/b/"), S3: 7, Peer: blockcache.SlotSize},
		},
		"data": {{Path: "data/1/7/rowset1", ID: 7, Opens: 2}},
	} {
		if got := r.Report(under).Hot; !slices.Equal(got, want) {
			t.Errorf("under %s: %+v", under, got)
		}
	}

	for i := range 2 * maxDirs {
		r.Opened(file(fmt.Sprint("wide/", i, "/f")))
	}
	if got := r.Report("").Hot; len(got) != maxHot || got[0].Path != "t/a" || len(r.dirs[0]) != maxDirs {
		t.Errorf("after a wide scan, %d directories are remembered: %+v", len(r.dirs[0]), got)
	}
}
