package ec2

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

const (
	// A real tree has some dozens of entries, three levels deep.
	maxEntries = 2000
	maxDepth   = 16
	// tokenTimeout is short because a network that does not pass the token request drops it silently.
	tokenTimeout = 2 * time.Second
	maxTokenSize = 4095
)

// A walker reads the metadata service's tree once.
type walker struct {
	client  *transport.Client
	maxSize int64
	// token is "" where the service gives none.
	token string

	// entries and size count what has been read.
	entries int
	size    int64
}

// askForToken returns an IMDSv2 token, or "" if the service gives none.
func (w *walker) askForToken(ctx context.Context, root string) string {
	ctx, cancel := context.WithTimeout(retry.With(ctx, retry.Policy{}), tokenTimeout)
	defer cancel()

	base, err := url.Parse(root)
	if err != nil {
		return ""
	}

	address := base.ResolveReference(&url.URL{Path: "/latest/api/token"})
	if prefix, _, found := strings.Cut(base.Path, "/latest/"); found {
		address.Path = prefix + address.Path
	}

	reply, err := w.client.Do(ctx, transport.Request{
		Method: http.MethodPut,
		URL:    address.String(),
		Header: http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"300"}},
	})
	if err != nil {
		return ""
	}

	// Something else may have answered, with a page that cannot be sent as a header.
	token := strings.TrimSpace(string(reply.Body))
	if len(token) > maxTokenSize || redact.Printable(token) != token {
		return ""
	}

	return token
}

func (w *walker) get(ctx context.Context, address string) (string, error) {
	request := transport.Request{URL: address}
	if w.token != "" {
		request.Header = http.Header{"X-Aws-Ec2-Metadata-Token": {w.token}}
		request.Secrets = []string{w.token}
	}

	reply, err := w.client.Do(ctx, request)
	if err != nil {
		return "", err
	}

	w.size += int64(len(reply.Body))
	if w.size > w.maxSize {
		return "", problem.New(problem.TooLarge, "the metadata service's tree is %w", textfile.TooLarge(w.maxSize))
	}

	return string(reply.Body), nil
}

// readFolder reads a listing, and all that it names.
func (w *walker) readFolder(ctx context.Context, address string, depth int) (jsondoc.Value, error) {
	listing, err := w.get(ctx, address)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if strings.HasPrefix(strings.TrimSpace(listing), "<") {
		return jsondoc.Value{}, problem.New(problem.Malformed,
			"%s: the reply is an HTML page, not a listing", redact.URL(address))
	}

	var members []jsondoc.Member
	for line := range strings.Lines(listing) {
		name, isFolder := parseEntry(line)
		if name == "" || name == "." || name == ".." {
			continue
		}

		w.entries++
		if w.entries > maxEntries || depth > maxDepth {
			return jsondoc.Value{}, problem.New(problem.TooLarge,
				"the metadata service's tree passes the limit of %d entries or %d levels", maxEntries, maxDepth)
		}

		var value jsondoc.Value
		child := address + url.PathEscape(name)
		if isFolder {
			value, err = w.readFolder(ctx, child+"/", depth+1)
		} else {
			value, err = w.readFile(ctx, child)
		}
		if err != nil {
			return jsondoc.Value{}, err
		}

		members = append(members, jsondoc.Member{Key: name, Value: value})
	}

	return jsondoc.NewObject(members...), nil
}

func (w *walker) readFile(ctx context.Context, address string) (jsondoc.Value, error) {
	text, err := w.get(ctx, address)

	return jsondoc.NewString(text), err
}

// parseEntry reads a line of a listing, in which "name/" is a folder and "0=name" is the folder "0".
func parseEntry(line string) (name string, isFolder bool) {
	name, _, isIndexed := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
	name, hasSlash := strings.CutSuffix(name, "/")

	return name, isIndexed || hasSlash
}
