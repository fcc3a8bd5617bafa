// Package urls tells URLs from paths, and keeps their secrets out of what is shown or saved.
// It does not parse them, since they may be patterns with braces.
package urls

import "strings"

// Is reports whether location has a scheme, and so is not a path on disk.
func Is(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && scheme != "" && !strings.ContainsAny(scheme, `/\ `)
}

// IsWeb reports whether location is an HTTP or HTTPS URL.
func IsWeb(location string) bool {
	return Is(location) && strings.HasPrefix(strings.ToLower(location), "http")
}

// Redact leaves out the parts of a URL that may hold a secret: the user, the password and the query.
func Redact(location string) string {
	if !Is(location) {
		return location
	}
	location, _ = SplitQuery(location)
	scheme, rest, _ := strings.Cut(location, "://")
	host, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndex(host, "@")+1:]
}

// SplitQuery cuts a web URL before its question mark. Other locations have no query.
func SplitQuery(location string) (path, query string) {
	if at := strings.Index(location, "?"); at >= 0 && IsWeb(location) {
		return location[:at], location[at:]
	}
	return location, ""
}
