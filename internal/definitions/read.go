package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"rmqtf/topology"
)

// MaxSize is the largest definitions file that is read.
const MaxSize = 128 << 20

// ErrNoVhost says that a file is the export of one vhost, and does not name it.
var ErrNoVhost = errors.New("it is the export of one vhost and does not say which")

// Read decodes a definitions file. Objects that name no vhost go in the given
// one, or else in the one that the file says it was exported from.
func Read(r io.Reader, vhost string) (*topology.Set, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB; export one vhost at a time", MaxSize>>20)
	}
	// The JSON decoder would silently change the names in such a file.
	if !utf8.Valid(data) {
		_, valid, _ := transform.Bytes(encoding.UTF8Validator, data)
		return nil, fmt.Errorf("it is not UTF-8, at line %d; save it in that encoding", lineAt(data, int64(valid)))
	}
	var sections map[string]json.RawMessage
	if err := json.Unmarshal(data, &sections); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			// The library's own text quotes a character, perhaps of a password.
			return nil, fmt.Errorf("it is not valid JSON, or is nested too deeply, at line %d", lineAt(data, syntax.Offset))
		}
		return nil, errors.New("it is not a JSON object, as a definitions file is")
	}
	var exportedFrom string
	_ = json.Unmarshal(sections["original_vhost_name"], &exportedFrom)
	vhost = cmp.Or(vhost, exportedFrom)

	set, known := &topology.Set{}, false
	for _, kind := range topology.Kinds {
		section := sections[kind.Section]
		known = known || section != nil
		if delete(sections, kind.Section); section == nil || string(section) == "null" {
			continue
		}
		if err := readSection(set, kind, section, vhost); err != nil {
			return nil, fmt.Errorf("in %s: %w", kind.Section, err)
		}
	}
	if !known {
		return nil, errors.New(`it has none of the lists of a definitions file, such as "queues" or "vhosts"`)
	}
	if sections["metadata"] != nil && vhost != "" {
		v := &topology.Vhost{Name: vhost}
		if err := errors.Join(json.Unmarshal(sections["metadata"], &v.Metadata), unmarshalIfSet(sections["limits"], &v.Limits)); err != nil {
			return nil, fmt.Errorf("in metadata: %w", explain(err))
		}
		topology.Normalize(v)
		add(set, v)
	}
	complete(set)
	return set, nil
}

func lineAt(data []byte, offset int64) int { return bytes.Count(data[:offset], []byte("\n")) + 1 }

func unmarshalIfSet(data json.RawMessage, table *topology.Table) error {
	if data == nil {
		return nil
	}
	return json.Unmarshal(data, table)
}

func readSection(set *topology.Set, kind *topology.KindInfo, section []byte, vhost string) (err error) {
	var objects []topology.Object
	if kind.Section == parameters {
		objects, err = decodeParameters(section, vhost)
	} else {
		objects, err = decodeRows(kind, section, vhost, false)
	}
	for i, o := range objects {
		b, isBinding := o.(*topology.Binding)
		switch id := o.ID(); {
		case id.Scope() == "" && (!id.Kind.Info().TopLevel || id.Kind == topology.KindVhost && kind.Section == parameters):
			return ErrNoVhost
		case isBinding && b.DestinationKind != topology.KindQueue && b.DestinationKind != topology.KindExchange:
			return fmt.Errorf(`item %d: destination_type must be "queue" or "exchange"`, i+1)
		case id.Name == "" && !topology.System(o):
			return fmt.Errorf("item %d has no name", i+1)
		}
		add(set, o)
	}
	return err
}

// add follows the broker's import: the first queue or exchange of a name wins,
// and the last of anything else. A vhost is put together from its parts.
func add(set *topology.Set, o topology.Object) {
	switch first := set.Get(o.ID()); {
	case first == nil:
		set.Put(o)
	case !o.ID().Kind.Info().Immutable:
		set.Put(topology.Resolve(o, first))
	}
}

// complete adds what a broker would: the vhosts that the file takes for granted,
// and the types of queues.
func complete(set *topology.Set) {
	for id := range set.All() {
		if vhost := topology.VhostID(id.Vhost); id.Vhost != "" && !set.Has(vhost) {
			set.Put(&topology.Vhost{Name: id.Vhost})
		}
	}
	topology.SetQueueTypes(set)
}
