package tlspolicy

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A DirCache lets several Stores read a CA folder once for each change, and share its certificates.
// The zero DirCache is empty.
type DirCache struct {
	mu   sync.Mutex
	dirs map[string]cachedDir
}

type cachedDir struct {
	stamp  stamp.Stamp
	result trust.Result
}

// loader returns trust.Dirs for one folder, through c unless that is nil.
func (c *DirCache) loader(dir string) trust.Loader {
	if c == nil {
		return trust.Dirs(dir)
	}

	return trust.LoaderFunc(func(ctx context.Context) (trust.Result, error) { return c.load(ctx, dir), nil })
}

func (c *DirCache) load(ctx context.Context, dir string) trust.Result {
	// Most of the usual folders are absent, which is quicker to see again than to remember.
	if _, err := os.Stat(dir); textfile.IsAbsent(err) {
		return trust.Result{Searched: []trust.Origin{{Loader: dirsLoader, Path: dir}}, Inputs: []string{dir}}
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	if known := c.dirs[dir]; known.stamp.Current() {
		return known.result
	}
	delete(c.dirs, dir)

	began := time.Now()
	result, _ := trust.Dirs(dir).Load(ctx) // it never fails

	if slices.ContainsFunc(result.Warnings, isTemporary) {
		return result
	}

	if c.dirs == nil {
		c.dirs = map[string]cachedDir{}
	}
	c.dirs[dir] = cachedDir{stamp: stamp.Take(began, result.Inputs), result: result}

	return result
}
