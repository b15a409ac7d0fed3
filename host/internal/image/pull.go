package image

import (
	"context"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

const (
	// maxPulls bounds the pulls that run at once. More wait their turn.
	maxPulls = 8
	// progressQueue bounds the reports that wait for a slow caller. More are dropped.
	progressQueue = 2 * MaxLayers
)

// pull is one fetch of a name, for all callers that ask for it meanwhile. It ends when the last of them leaves.
type pull struct {
	cancel context.CancelFunc
	// callers has a queue of reports for each caller, and is under [Store.mu].
	callers map[chan Progress]bool
	// done is closed when the rest is set. The image is held until the last caller leaves.
	done  chan struct{}
	image *Image
	tag   tag
	err   error
}

// Use returns the image that has a name or an id here, or else pulls it. The caller releases it. Report may be nil.
func (s *Store) Use(ctx context.Context, ref string, report func(Progress)) (*Image, error) {
	if err := s.Check(); err != nil {
		return nil, err
	} else if img, _ := s.useLocal(ref); img != nil {
		return img, nil
	} else if isID(ref) {
		return nil, errNoImage(ref)
	} else if err := CheckReference(ref); err != nil {
		return nil, err
	}
	img, _, err := s.Pull(ctx, ref, report)
	return img, prefixed("the server has no image of that name, and could not get one: ", err)
}

// Pull asks a registry what a name stands for now, fetches the layers that are
// missing, and gives that image the name. The caller releases it. Report may be nil.
func (s *Store) Pull(ctx context.Context, name string, report func(Progress)) (*Image, Info, error) {
	if err := s.Check(); err != nil {
		return nil, Info{}, err
	} else if isID(name) {
		return nil, Info{}, badImage("%.100q is an id, which cannot be pulled; give NAME:TAG or NAME@DIGEST", name)
	}
	ref, err := parseReference(name)
	if err != nil {
		return nil, Info{}, err
	}
	if !s.settings().Pull {
		return nil, Info{}, abi.Errorf(abi.CodeDenied, "this server pulls no images, as images.pull is false in sandbox.toml; import %s instead", ref.text)
	}
	reports := make(chan Progress, progressQueue)
	p := s.join(ref, reports)
	defer s.leave(ref, p, reports)
	for {
		select {
		case progress := <-reports:
			if report != nil {
				report(progress)
			}
		case <-ctx.Done():
			return nil, Info{}, context.Cause(ctx)
		case <-p.done:
			if len(reports) > 0 {
				continue
			} else if p.err != nil {
				return nil, Info{}, p.err
			}
			return p.image, s.describe(p.tag), s.Retain(p.image.ID)
		}
	}
}

// join adds a caller to the pull of a name, which it starts if there is none.
func (s *Store) join(ref reference, reports chan Progress) *pull {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pulls[ref.text]
	if p == nil {
		ctx, cancel := context.WithCancel(context.Background())
		p = &pull{cancel: cancel, callers: map[chan Progress]bool{}, done: make(chan struct{})}
		s.pulls[ref.text] = p
		go s.run(ctx, ref, p)
	}
	p.callers[reports] = true
	return p
}

func (s *Store) leave(ref reference, p *pull, reports chan Progress) {
	s.mu.Lock()
	delete(p.callers, reports)
	last := len(p.callers) == 0
	if last && s.pulls[ref.text] == p {
		delete(s.pulls, ref.text)
	}
	s.mu.Unlock()
	if !last {
		return
	}
	p.cancel()
	<-p.done
	if p.image != nil {
		s.Release(p.image.ID)
	}
}

func (s *Store) run(ctx context.Context, ref reference, p *pull) {
	err := s.fetch(ctx, ref, p, func(progress Progress) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for reports := range p.callers {
			select {
			case reports <- progress:
			default:
			}
		}
	})
	p.err = stored.Explain("pulling "+ref.text, prefixed("pulling "+ref.text+": ", err))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pulls[ref.text] == p {
		delete(s.pulls, ref.text)
	}
	close(p.done)
}

// fetch stores and names a registry's image, and sets p's image and tag.
func (s *Store) fetch(ctx context.Context, ref reference, p *pull, report func(Progress)) error {
	ctx, end, err := s.begin(ReportingWaits(ctx, report))
	if err != nil {
		return err
	}
	defer end()
	select {
	case s.pullSlots <- struct{}{}:
		defer func() { <-s.pullSlots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := s.checkCount(ref.text); err != nil {
		return err
	}
	from, err := s.connect(ctx, ref)
	if err != nil {
		return err
	}
	defer from.close()
	text, digest, err := from.top(ctx)
	if err != nil {
		return err
	}
	planned, err := resolve(ctx, from, text)
	if err != nil {
		return err
	}
	if p.image, err = s.store(ctx, planned, "downloading", report); err != nil {
		return err
	}
	p.tag = tag{Name: ref.text, Image: p.image.ID, Digest: digest}
	s.opts.Log.Info("pulled an image", "name", ref.text, "image", p.image.ID)
	return s.setTag(namesDir, p.tag)
}
