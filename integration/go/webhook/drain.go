package main

import (
	"context"
	"net/http"
	"time"
)

// A drain goes on serving for a while after the signal to stop, and has callers give up their connections meanwhile.
// Without it, a call now and then meets a kept-alive connection just as the server closes it.
type drain struct {
	signal context.Context
	period time.Duration
}

func (d drain) serving(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.signal.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}

// over is done once the period after the signal has passed.
func (d drain) over() context.Context {
	ctx, stop := context.WithCancel(context.Background())
	context.AfterFunc(d.signal, func() { time.AfterFunc(d.period, stop) })
	return ctx
}
