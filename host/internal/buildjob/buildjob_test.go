package buildjob

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/dockerfile"
	"github.com/sandhost/sandhost/host/internal/image"
)

func offer(t *testing.T, s *Uploads, name string) (ticket string, present bool) {
	t.Helper()
	place, err := s.Offer("p", name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimPrefix(place.Path, UploadPath), place.Present
}

// put sends 4 bytes, where all uploads may have 10.
func put(t *testing.T, s *Uploads, ticket string) error {
	t.Helper()
	return s.Receive(ticket, strings.NewReader("data"), t.TempDir(), Limit{10, "images.max_size"})
}

func TestTicketAdmitsOnePut(t *testing.T) {
	s := &Uploads{}
	first, _ := offer(t, s, "a")
	second, _ := offer(t, s, "a")
	if err := errors.Join(put(t, s, first), put(t, s, second)); err != nil {
		t.Fatalf("two clients with the same files: %v", err)
	}
	offer(t, s, "a")
	if err := put(t, s, first); abi.CodeOf(err) != abi.CodeNotFound {
		t.Errorf("a second PUT: got %v, want not found", err)
	}
}

func TestUsedUploadsMakeRoom(t *testing.T) {
	s := &Uploads{}
	for _, name := range []string{"a", "b", "c", "d"} {
		ticket, _ := offer(t, s, name)
		if err := put(t, s, ticket); err != nil {
			t.Fatal(err)
		}
		held, err := s.hold("p", []string{name})
		if err != nil {
			t.Fatal(err)
		}
		s.release(held)
	}
	for _, name := range []string{"c", "d"} {
		if _, present := offer(t, s, name); !present {
			t.Errorf("%s was dropped, though older uploads made enough room", name)
		}
	}
	ticket, _ := offer(t, s, "e")
	if err := put(t, s, ticket); abi.CodeOf(err) != abi.CodeLimit {
		t.Errorf("while clients count on both uploads: got %v, want the limit", err)
	}
}

func TestWithdrawingTheLastNameCancels(t *testing.T) {
	s, started := &Jobs{}, make(chan context.Context)
	err := s.Start("p", abi.NewBuild{ID: "b", Names: []string{"app:1", "app:2"}}, nil, nil, func(ctx context.Context, _ dockerfile.Options) (*image.Image, error) {
		started <- ctx
		<-ctx.Done()
		return nil, context.Cause(ctx)
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx := <-started
	s.Withdraw("p", "app:1")
	s.Withdraw("other", "app:2")
	if ctx.Err() != nil {
		t.Fatal("cancelled with a name left")
	}
	s.Withdraw("p", "app:2")
	if cause := context.Cause(ctx); !errors.Is(cause, errCancelled) {
		t.Errorf("got %v, want it cancelled", cause)
	}
}

func TestLongLinesAreBroken(t *testing.T) {
	j := &job{}
	j.report(image.Progress{Text: strings.Repeat("x", maxLine+1) + "\n"})
	if log := j.describe(0).Log; len(log) != 2 || len(log[0].Text) != maxLine || log[1].Text != "x" {
		t.Errorf("got %d lines, want one of %d bytes and one of 1", len(log), maxLine)
	}
}
