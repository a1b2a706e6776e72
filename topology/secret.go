package topology

import (
	"encoding/json"
	"regexp"
	"strings"
)

// Redacted stands for a secret in all output.
const Redacted = "(sensitive)"

// Secret is text that prints and marshals as Redacted.
type Secret struct{ text string }

// NewSecret wraps text.
func NewSecret(text string) Secret { return Secret{text} }

// Reveal returns the text.
func (s Secret) Reveal() string { return s.text }

func (Secret) String() string { return Redacted }

// GoString implements fmt.GoStringer.
func (Secret) GoString() string { return Redacted }

// MarshalJSON implements json.Marshaler.
func (Secret) MarshalJSON() ([]byte, error) { return json.Marshal(Redacted) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *Secret) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.text) }

var (
	// The user part is matched greedily, since a malformed URI may have
	// anything in its password.
	uriCredentials = regexp.MustCompile(`(?i)(://)\S*@|([?&;]\w*(?:password|secret|token)=)[^&\s"]*`)
	secretKey      = regexp.MustCompile(`(?i)passw(or)?d|passphrase|secret|token|credential|api[-_]?key`)
	word           = regexp.MustCompile(`[\pL\pN]{4,}`)
)

// SecretName reports whether a key or variable of this name probably holds a
// secret.
func SecretName(name string) bool { return secretKey.MatchString(name) }

// Classify returns the text under a table's key as a Secret if it is a URI with
// credentials or the key names a secret, and unchanged otherwise.
func Classify(key, text string) any {
	switch {
	case strings.HasSuffix(key, "uri") && strings.Contains(text, "@"),
		strings.Contains(text, "://") && uriCredentials.MatchString(text),
		text != "" && !knownArgument(key) && SecretName(key):
		return Secret{text}
	}
	return text
}

// Secrets returns the secrets within a free-form value.
func Secrets(value any) []Secret {
	var found []Secret
	switch v := value.(type) {
	case Secret:
		found = append(found, v)
	case []any:
		for _, item := range v {
			found = append(found, Secrets(item)...)
		}
	case Table:
		for _, item := range v {
			found = append(found, Secrets(item)...)
		}
	}
	return found
}

// Reveal returns a copy of a free-form value with its secrets as plain strings.
func Reveal(value any) any {
	switch v := value.(type) {
	case Secret:
		return v.text
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = Reveal(item)
		}
		return list
	case Table:
		return v.Reveal()
	}
	return value
}

// Reveal returns a copy of the table, never nil, with its secrets as plain
// strings.
func (t Table) Reveal() Table {
	plain := make(Table, len(t))
	for key, item := range t {
		plain[key] = Reveal(item)
	}
	return plain
}

// Scrub redacts text that rmqtf did not write, such as a broker's error or a
// line of a file. Parsers quote pieces of what they reject, so the words of a
// secret go too.
func Scrub(text string, secrets ...Secret) string {
	hidden := map[string]bool{}
	for _, s := range secrets {
		if s.text == "" {
			continue
		}
		text = strings.ReplaceAll(text, s.text, Redacted)
		private := s.text
		if parts := uriCredentials.FindAllString(private, -1); parts != nil {
			private = strings.Join(parts, " ")
		}
		for _, w := range word.FindAllString(private, -1) {
			hidden[w] = true
		}
	}
	text = word.ReplaceAllStringFunc(text, func(w string) string {
		if hidden[w] {
			return Redacted
		}
		return w
	})
	return uriCredentials.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "://") {
			return "://" + Redacted + "@"
		}
		name, _, _ := strings.Cut(match, "=")
		return name + "=" + Redacted
	})
}
