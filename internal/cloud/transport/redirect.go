package transport

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const maxRedirects = 5

// RoundTrip makes one attempt: it sends request, and follows the redirects that are safe. They are
// not left to net/http, which would carry a token to another host, put a signed URL in Referer,
// keep the old signature, and turn a PUT into a GET.
func (c *call) RoundTrip(request *http.Request) (*http.Response, error) {
	target := c.target
	for redirects := 0; ; redirects++ {
		response, err := c.send(request, target)
		if err != nil {
			return nil, err
		}
		if !isRedirect(response) {
			return response, nil
		}

		readErrorBody(response) // so that the connection can be kept
		response.Body.Close()
		if redirects == maxRedirects {
			return nil, problem.New(problem.Redirected, "redirected more than %d times", maxRedirects)
		}

		target, err = c.redirect(target, response.Header.Get("Location"))
		if err != nil {
			return nil, err
		}
		request, err = c.newRequest(request.Context(), target)
		if err != nil {
			return nil, err
		}
	}
}

// refuseRedirect stops an http.Client from following any.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// isRedirect leaves out 300, which is how an OpenStack API lists its versions.
func isRedirect(response *http.Response) bool {
	status := response.StatusCode
	if status <= http.StatusMultipleChoices || status == http.StatusNotModified || status >= http.StatusBadRequest {
		return false
	}
	return response.Header.Get("Location") != ""
}

// redirect returns the URL that location names, if it is safe to go there.
func (c *call) redirect(from *url.URL, location string) (*url.URL, error) {
	to, err := from.Parse(location)
	if err != nil || !hasHTTPScheme(to) {
		return nil, problem.New(problem.Redirected, "redirected to something that is not a URL")
	}

	switch {
	case origin(to) == origin(from):
		return to, nil
	case isHTTPS(from) && !isHTTPS(to):
		return nil, unsafeRedirect(to, "it goes from https to http")
	case c.req.SameOrigin:
		return nil, unsafeRedirect(to, "it goes to another origin")
	case c.req.hasCredentials() || repeatsQuery(from, location):
		return nil, unsafeRedirect(to, "it would carry credentials to another origin")
	default:
		return to, nil
	}
}

func unsafeRedirect(to *url.URL, why string) error {
	return problem.New(problem.Redirected, "the redirect to %s is not followed: %s", origin(to), why).
		WithFix("configure the endpoint's final URL, or make the front end pass X-Forwarded-Proto and keep Host")
}

// hasCredentials counts a body as one: it is a login, or a deployment's outputs.
func (r Request) hasCredentials() bool {
	return r.Sign != nil || r.Body != nil || len(r.Secrets) > 0
}

// repeatsQuery reports whether location holds a value of from's query, such as its signature.
func repeatsQuery(from *url.URL, location string) bool {
	// redact.Text would also mask a query of location's own.
	location = strings.ReplaceAll(location, "?", "/")
	return redact.Text(location, queryValues(from)...) != location
}
