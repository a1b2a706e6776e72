package topology

// Exportable returns the objects that a broker should load for a configuration.
// Without secrets, users have no password and other objects that hold one are
// left out; the findings say which.
func Exportable(cfg *Config, secrets bool) (objects []Object, findings Findings) {
	const erases = "It is exported without a password, and a broker that loads the file erases the one it has."
	for _, o := range cfg.Objects.Sorted() {
		id := o.ID()
		reason, unchecked := cfg.Unchecked[id]
		user, isUser := o.(*User)
		absent, incomplete := unexported(cfg, o)
		switch {
		case cfg.External[id]:
			continue
		case incomplete:
			findings.Add(Skipped, id, "It is left out, because a broker would not boot without the %s, which the files do not manage.", absent.Label()).
				Fix("Apply the files once that exists.")
			continue
		case unchecked && secrets:
			findings.Add(Unchecked, id, "It cannot be exported: %s.", reason).Fix("Set the variable.")
		case isUser && !secrets && (unchecked || SecretsOf(o) != nil):
			user = Clone(user)
			user.Password, user.PasswordHash, o = nil, nil, user
			findings.Add(Skipped, id, erases).Fix("Pass --include-secrets.")
		case isUser && SecretsOf(o) == nil:
			findings.Add(Skipped, id, erases).Fix("Set password or password_hash, and pass --include-secrets.")
		case !secrets && (unchecked || SecretsOf(o) != nil):
			findings.Add(Skipped, id, "It is left out, because it holds a secret.").Fix("Pass --include-secrets.")
			continue
		}
		objects = append(objects, o)
	}
	return objects, findings
}

// unexported returns something that an object requires, and that neither the
// export nor a new broker has.
func unexported(cfg *Config, o Object) (ID, bool) {
	if vhost := o.ID().Vhost; vhost != "/" && cfg.External[VhostID(vhost)] {
		return VhostID(vhost), true
	}
	for _, ref := range o.Refs() {
		if ref.Relation != Uses && !cfg.Manages(ref.To) && !Builtin(ref.To) {
			return ref.To, true
		}
	}
	return ID{}, false
}
