package cfninit

import (
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// loginFor returns the login for a download, or nil if it has none. That is the entry of authentication called
// name, or else the one with the longest of the uris that cover target.
func loginFor(authentication jsondoc.Value, target *url.URL, name string) (*url.Userinfo, error) {
	if name == "" && target.User == nil {
		name = loginCovering(authentication, target)
	}
	if name == "" {
		return nil, nil
	}

	login := authentication.Get(name)
	if !login.IsSet() {
		return nil, fmt.Errorf("%s has no entry %.100q", AuthenticationKey, name)
	}
	if kind := login.Get("type").Text(); !strings.EqualFold(kind, "basic") {
		return nil, fmt.Errorf("the authentication %.100q has the type %.20q, and only basic is supported; "+
			"use a temporary URL", name, kind)
	}

	return url.UserPassword(login.Get("username").Text(), login.Get("password").Text()), nil
}

func loginCovering(authentication jsondoc.Value, target *url.URL) string {
	var best, bestURI string
	for name, login := range authentication.Members() {
		for _, uri := range namesOf(login.Get("uris")) {
			if len(uri) > len(bestURI) && covers(strings.TrimSpace(uri), target) {
				best = name
				bestURI = uri
			}
		}
	}

	return best
}

// covers reports whether target is uri or lies below it. uri may lack its scheme.
func covers(uri string, target *url.URL) bool {
	if !strings.Contains(uri, "://") {
		uri = target.Scheme + "://" + uri
	}

	base, err := url.Parse(uri)
	if err != nil || base.Scheme != target.Scheme || !strings.EqualFold(base.Host, target.Host) {
		return false
	}

	return strings.HasPrefix(path.Clean("/"+target.Path)+"/", strings.TrimSuffix(base.Path, "/")+"/")
}

func passwordsIn(authentication jsondoc.Value) []string {
	var passwords []string
	for _, login := range authentication.Members() {
		passwords = append(passwords, login.Get("password").Text(), login.Get("secretKey").Text())
	}

	return passwords
}
