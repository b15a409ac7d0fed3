package stream

const (
	// A backlog has up to maxBacklog messages of up to smallMessage bytes. A larger message holds up the reader until it is handled.
	maxBacklog   = 1024
	smallMessage = 1 << 10
)

// backlog handles a WebSocket's messages in order on a goroutine of its own. The socket is then read
// while a filter holds one of them, which is how its closing is noticed. Only the socket's reader uses it.
type backlog struct {
	work chan func() // nil until it is first needed
	done chan struct{}
}

// handle runs work for a message of that size: at once, unless the sandbox has filters or has had them.
func (b *backlog) handle(filtered bool, size int, work func()) {
	if b.work == nil && !filtered {
		work()
		return
	}
	if b.work == nil {
		b.work, b.done = make(chan func(), maxBacklog), make(chan struct{})
		go func() {
			defer close(b.done)
			for work := range b.work {
				work()
			}
		}()
	}
	b.work <- work
	if size > smallMessage {
		handled := make(chan struct{})
		b.work <- func() { close(handled) }
		<-handled
	}
}

// finish returns when all messages have been handled.
func (b *backlog) finish() {
	if b.work != nil {
		close(b.work)
		<-b.done
	}
}
