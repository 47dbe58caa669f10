package model

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

var errDead = errors.New("the process is dead")

// A task is one process, and the results.Machine that it sees. Once it is killed, nothing that it does has an effect.
type task struct {
	*guest
	name string
	id   process.ID
	log  *slog.Logger

	// ctx ends at SIGTERM, which is stop.
	ctx    context.Context
	stop   func()
	isDead bool
	// sockets are closed when it dies.
	sockets []interface{ Close() error }
}

func (g *guest) spawn(name string) *task {
	p := &task{guest: g, name: name}
	p.log = newLog(p.writeLog)
	p.ctx, p.stop = context.WithCancel(context.Background())

	g.with(func() {
		g.pids++
		p.id = process.ID{PID: g.pids, Boot: fmt.Sprint("boot ", g.boots)}
		g.processes = append(g.processes, p)
		if g.isOff {
			p.kill()
		}
	})

	return p
}

func (p *task) kill() {
	if !p.isDead {
		p.note("guest: %s %d is killed", p.name, p.id.PID)
		p.lastFault = time.Now()
		p.kills = append(p.kills, time.Now())
	}
	p.die()
}

func (p *task) die() {
	p.isDead = true
	p.stop()
	for _, socket := range p.sockets {
		socket.Close()
	}
}

func (p *task) exit() {
	p.with(func() {
		p.die()
		p.processes = slices.DeleteFunc(p.processes, func(other *task) bool { return other == p })
	})
}

func (p *task) Now() (now process.Moment) {
	p.with(func() { now = process.Moment{Wall: time.Now(), Boot: p.id.Boot, Uptime: time.Since(p.bootedAt)} })

	return now
}

func (p *task) Self() process.ID { return p.id }

func (p *task) Alive(id process.ID) (isAlive bool) {
	p.with(func() {
		isAlive = slices.ContainsFunc(p.processes, func(other *task) bool { return other.id == id && !other.isDead })
	})

	return isAlive
}

// Terminate is only for a script that has outlived its deploy, and here none does.
func (*task) Terminate(context.Context, process.ID, time.Duration) error { return nil }

func (p *task) Stopping(context.Context) (reason string) {
	p.with(func() {
		if p.isOff {
			reason = "the system is stopping"
		}
	})

	return reason
}

func (p *task) CloudInit(context.Context) (state results.CloudInit) {
	p.with(func() { state = p.cloudInit })

	return state
}

func (p *task) Reboot(context.Context) (err error) {
	p.with(func() {
		p.note("guest: is asked to reboot")
		if p.refusesReboots > 0 {
			p.refusesReboots--
			err = errors.New("operation inhibited")
		}
	})
	if err == nil {
		time.AfterFunc(time.Second, func() { p.restart(true, func() {}) })
	}

	return err
}

// mayWrite returns the error of a write that needs room or not, and may kill the process instead.
func (p *task) mayWrite(needsRoom bool) (err error) {
	p.with(func() {
		p.writesToLive--
		if p.writesToLive == 0 {
			p.kill()
		}

		switch {
		case p.isDead:
			err = errDead
		case p.isFull && needsRoom:
			err = syscall.ENOSPC
		}
	})

	return err
}

func (p *task) Write(path string, contents durable.Contents) error {
	if err := p.mayWrite(!contents.AreIn(path)); err != nil {
		return err
	}

	return contents.WriteVolatile(path, 0o600)
}

func (p *task) Overwrite(path string, data []byte) error {
	const blockSize = 4096

	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if err := p.mayWrite(info.Size() == 0 || len(data) > blockSize); err != nil {
		return err
	}

	return os.WriteFile(path, data, 0o600)
}

// A listener is a socket in memory, since a real one would stop virtual time. A file stands for its name.
type listener struct {
	owner   *task
	pending chan net.Conn
	closed  chan struct{}
	close   func()
}

func (p *task) Listen(path string) (net.Listener, error) {
	l := &listener{owner: p, pending: make(chan net.Conn, 100), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })

	err := errDead
	p.with(func() {
		if !p.isDead {
			err = os.WriteFile(path, nil, 0o600)
			p.listener = l
			p.sockets = append(p.sockets, l)
		}
	})

	return l, err
}

func (p *task) Dial(_ context.Context, path string) (connection net.Conn, err error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}

	p.with(func() {
		if p.isDead || p.listener == nil || p.listener.isClosed() {
			err = syscall.ECONNREFUSED

			return
		}

		ours, theirs := net.Pipe()
		p.sockets = append(p.sockets, ours)
		p.listener.owner.sockets = append(p.listener.owner.sockets, theirs)
		p.listener.pending <- theirs
		connection = ours
	})

	return connection, err
}

func (l *listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.pending:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	for {
		select {
		case connection := <-l.pending:
			connection.Close()
		default:
			return nil
		}
	}
}

func (*listener) Addr() net.Addr { return &net.UnixAddr{} }
