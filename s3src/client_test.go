package s3src_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"pcfs/internal/s3model"
	"pcfs/s3src"
)

var content = bytes.Repeat([]byte("0123456789abcdef-"), 5000)

// connect returns a client of a bucket that holds content as "p/a", and its version.
func connect(t *testing.T, patience time.Duration) (*s3src.Client, *s3model.Model, s3src.Version) {
	t.Helper()
	store := s3model.NewEmbedded()
	if err := errors.Join(store.CreateBucket("bucket"), store.Put("bucket", "p/a", content)); err != nil {
		t.Fatal(err)
	}
	model, err := s3model.Start(store, s3model.Shape{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { model.Close() })
	c, err := s3src.Connect(t.Context(), s3src.Config{
		Bucket: "bucket", Prefix: "p/", Endpoint: model.URL, Region: "us-east-1", NoSign: true, Patience: patience,
	})
	if err != nil {
		t.Fatal(err)
	}
	objects, err := list(t, c)
	if err != nil || len(objects) != 1 {
		t.Fatal(objects, err)
	}
	return c, model, objects[0].Version
}

func list(t *testing.T, c *s3src.Client) (objects []s3src.Object, err error) {
	err = c.List(t.Context(), s3src.Query{Prefix: "p/"}, func(p s3src.Page) bool {
		objects = append(objects, p.Objects...)
		return true
	})
	return objects, err
}

func read(t *testing.T, c *s3src.Client, v s3src.Version, off, n int64) ([]byte, error) {
	body, err := c.ReadRange(t.Context(), v, off, n)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

var faults = map[string]s3model.Hook{
	"cut": s3model.CutBody(), "stalled": s3model.StallBody(), "hung": s3model.Hang(),
	"dropped": s3model.Down(), "throttled": s3model.Throttle(),
}

func TestOneBrokenReplyFailsNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, model, v := connect(t, 3*time.Second)
			model.SetHook(fault.Times(1))
			if objects, err := list(t, c); err != nil || len(objects) != 1 {
				t.Errorf("listed %v, %v", objects, err)
			}
			model.SetHook(fault.Times(1))
			if got, err := read(t, c, v, 7, 60_000); err != nil || !bytes.Equal(got, content[7:60_007]) {
				t.Errorf("read %d bytes, %v", len(got), err)
			}
		})
	}
}

func TestLastingFaultsEndInErrors(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, model, v := connect(t, time.Minute)
			c, err := s3src.Connect(t.Context(), s3src.Config{
				Bucket: c.Bucket(), Endpoint: model.URL, Region: "us-east-1", NoSign: true, Patience: 400 * time.Millisecond,
			})
			if err != nil {
				t.Fatal(err)
			}
			model.SetHook(fault)
			if objects, err := list(t, c); err == nil {
				t.Errorf("listed %v", objects)
			}
			// Half of one byte is no progress.
			if _, err := read(t, c, v, 0, 1); err == nil || errors.Is(err, s3src.ErrChanged) {
				t.Errorf("read: %v", err)
			}
		})
	}
}

func TestReadTellsWhyItFailed(t *testing.T) {
	t.Parallel()
	c, model, v := connect(t, time.Minute)
	for hook, want := range map[*s3model.Hook]error{
		new(s3model.Fail(http.StatusPreconditionFailed, "PreconditionFailed")): s3src.ErrChanged,
		new(s3model.Fail(http.StatusNotFound, "NoSuchKey")):                    s3src.ErrChanged,
		new(s3model.Fail(http.StatusForbidden, "AccessDenied")):                s3src.ErrForbidden,
		new(s3model.Fail(http.StatusForbidden, "InvalidObjectState")):          s3src.ErrArchived,
	} {
		model.SetHook(*hook)
		if _, err := read(t, c, v, 0, 10); !errors.Is(err, want) || !strings.Contains(err.Error(), "p/a") {
			t.Errorf("got %v, want %v with the key", err, want)
		}
	}
}

func TestErrorThatStallsCountsByItsStatus(t *testing.T) {
	t.Parallel()
	c, model, v := connect(t, 3*time.Second)
	stalled := func(fault s3model.Hook) s3model.Hook {
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			s3model.StallBody()(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fault(w, r, nil) }))
		}
	}
	model.SetHook(stalled(s3model.Throttle()).Times(1))
	if got, err := read(t, c, v, 0, 10); err != nil || !bytes.Equal(got, content[:10]) {
		t.Errorf("read %q, %v", got, err)
	}
	model.SetHook(stalled(s3model.Fail(http.StatusPreconditionFailed, "PreconditionFailed")))
	if _, err := read(t, c, v, 0, 10); !errors.Is(err, s3src.ErrChanged) {
		t.Errorf("got %v for a replaced object", err)
	}
}

func TestTabletID(t *testing.T) {
	for key, want := range map[string]int64{
		"data/10042/0200_0.dat":            10042,
		"vault/data/7/10042/0200abc/0.dat": 10042,
		"data/10042/":                      10042,
	} {
		if got := s3src.TabletID(key); got != want {
			t.Errorf("%s: got %d, want %d", key, got, want)
		}
	}
	day := s3src.TabletID("data/2024/11/15/a")
	if day != s3src.TabletID("data/2024/11/15/b") || day == s3src.TabletID("data/2024/11/16/a") || day >= 1<<53 {
		t.Errorf("a folder of one day has the id %d", day)
	}
}
