package topology

import "cmp"

// KindPermission is the kind of Permission.
const KindPermission Kind = "permission"

var permissionKind = KindInfo{Kind: KindPermission, Default: &Permission{}, Section: "permissions", Writer: Administrator}

// Permission is what a user may do in a vhost.
type Permission struct {
	Vhost string `json:"vhost"`
	// Name is the user.
	Name      string `json:"user"`
	Configure string `json:"configure" attr:"configure,required"`
	Write     string `json:"write" attr:"write,required"`
	Read      string `json:"read" attr:"read,required"`
}

// PermissionID returns the ID of a user's permission in a vhost.
func PermissionID(vhost, user string) ID { return ID{Kind: KindPermission, Vhost: vhost, Name: user} }

// ID implements Object.
func (p *Permission) ID() ID { return PermissionID(p.Vhost, p.Name) }

// Refs implements Object.
func (p *Permission) Refs() []Ref { return []Ref{{To: UserID(p.Name), Relation: BelongsTo}} }

// Check implements Object.
func (p *Permission) Check(c *Checker) {
	c.name()
	c.pattern("configure", p.Configure)
	c.pattern("write", p.Write)
	c.pattern("read", p.Read)
}

// Lacks returns the right that the permission withholds for declaring or
// deleting an object, and the name that the right is needed on. The right is
// empty if nothing is withheld. A nil permission withholds everything.
func (p *Permission) Lacks(o Object) (right, name string) {
	p = cmp.Or(p, &Permission{})
	id := o.ID()
	type need struct{ right, pattern, name string }
	var needs []need
	switch t := o.(type) {
	case *Binding:
		needs = []need{{"write", p.Write, t.Destination}, {"read", p.Read, t.Name}}
	case *Queue, *Exchange:
		needs = []need{{"configure", p.Configure, id.Name}}
		for _, ref := range o.Refs() {
			needs = append(needs, need{"read", p.Read, id.Name}, need{"write", p.Write, ref.To.Name})
		}
	}
	for _, n := range needs {
		if !grants(n.pattern, n.name) {
			return n.right, n.name
		}
	}
	return "", ""
}

// grants reads an empty pattern as the broker does, as "^$".
func grants(pattern, name string) bool {
	if pattern == ".*" {
		return true
	}
	compiled, err := CompilePattern(cmp.Or(pattern, "^$"))
	return err != nil || compiled.Match(name)
}
