package questdb

import "context"

// requestPipeline sends lines with at most one request in flight, so that they arrive in order.
type requestPipeline struct {
	client *client
	// lines is being encoded while sent is being posted. flush swaps them.
	lines, sent []byte
	// inFlight receives the result of the request, and is nil while there is none.
	inFlight chan error
}

func (p *requestPipeline) flush(ctx context.Context) error {
	if err := p.wait(); err != nil || len(p.lines) == 0 {
		return err
	}
	lines := p.lines
	result := make(chan error, 1)
	p.lines = p.sent[:0]
	p.sent = lines
	p.inFlight = result
	go func() { result <- p.client.postLines(ctx, lines) }()
	return nil
}

func (p *requestPipeline) wait() (err error) {
	if p.inFlight != nil {
		err = <-p.inFlight
		p.inFlight = nil
	}
	// After an error the transport may still be reading the buffer, and that of one huge row must not stay resident.
	if err != nil || cap(p.sent) > 4*targetRequestBytes {
		p.sent = nil
	}
	return err
}
