package topology

import (
	"crypto"
	_ "crypto/md5" //nolint:gosec // Old brokers hashed passwords with it, and those are only verified.
	"crypto/rand"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/base64"
	"strings"
)

// KindUser is the kind of User.
const KindUser Kind = "user"

var userKind = KindInfo{
	Kind: KindUser, Default: &User{}, Section: "users", Writer: Administrator, TopLevel: true, MayBeExternal: true,
}

const (
	algorithmPrefix  = "rabbit_password_hashing_"
	defaultAlgorithm = algorithmPrefix + "sha256"
	saltSize         = 4
)

var algorithms = map[string]crypto.Hash{
	defaultAlgorithm: crypto.SHA256, algorithmPrefix + "sha512": crypto.SHA512, algorithmPrefix + "md5": crypto.MD5,
}

// User is an account in the broker's own database.
type User struct {
	Name     string  `json:"name"`
	Password *Secret `json:"password" attr:"password"`
	// PasswordHash is empty for a user who cannot log in with a password.
	PasswordHash     *Secret `json:"password_hash" attr:"password_hash,keep"`
	HashingAlgorithm string  `json:"hashing_algorithm" attr:"hashing_algorithm,keep"`
	Tags             Tags    `json:"tags" attr:"tags"`
	Limits           Table   `json:"limits" attr:"limits,keep"`
}

// ID implements Object.
func (u *User) ID() ID { return UserID(u.Name) }

// Refs implements Object.
func (u *User) Refs() []Ref { return nil }

func (u *User) normalize() {
	u.Tags.normalize()
	switch {
	case u.HashingAlgorithm == "" && u.PasswordHash != nil:
		u.HashingAlgorithm = defaultAlgorithm
	case u.HashingAlgorithm != "" && !strings.HasPrefix(u.HashingAlgorithm, algorithmPrefix):
		u.HashingAlgorithm = algorithmPrefix + u.HashingAlgorithm
	}
}

// resolve drops a password that the broker already has.
func (u *User) resolve(live Object) {
	l, _ := live.(*User)
	switch {
	case u.Password == nil:
		u.Password = l.Password
	case l.verifies(*u.Password):
		u.Password = nil
	}
}

func (u *User) verifies(password Secret) bool {
	algorithm, known := algorithms[u.HashingAlgorithm]
	if u.PasswordHash == nil || !known {
		return false
	}
	stored, err := base64.StdEncoding.DecodeString(u.PasswordHash.text)
	return err == nil && len(stored) > saltSize && hashPassword(algorithm, stored[:saltSize], password) == *u.PasswordHash
}

func hashPassword(algorithm crypto.Hash, salt []byte, password Secret) Secret {
	h := algorithm.New()
	h.Write(salt)
	h.Write([]byte(password.text))
	return Secret{base64.StdEncoding.EncodeToString(h.Sum(salt[:saltSize:saltSize]))}
}

// Hashed returns the user as a broker stores it: with a hash, freshly salted if
// a password is given, and no password.
func (u *User) Hashed() *User {
	stored := Clone(u)
	stored.Password = nil
	if u.Password != nil {
		// A stronger algorithm that is in use stays in use.
		if algorithms[u.HashingAlgorithm] != crypto.SHA512 {
			stored.HashingAlgorithm = defaultAlgorithm
		}
		salt := make([]byte, saltSize)
		_, _ = rand.Read(salt)
		stored.PasswordHash = new(hashPassword(algorithms[stored.HashingAlgorithm], salt, *u.Password))
	}
	if stored.PasswordHash == nil {
		stored.PasswordHash, stored.HashingAlgorithm = &Secret{}, defaultAlgorithm
	}
	return stored
}

// Check implements Object.
func (u *User) Check(c *Checker) {
	c.name()
	u.Tags.check(c)
	c.limits(u.Limits, MaxConnections, "max-channels")
	for _, tag := range u.Tags {
		if near := Nearest(tag, []string{"administrator", "monitoring", "policymaker", "management", "impersonator"}); near != "" {
			c.Report(Misspelt, "tags", "The tag %q gives no rights. Did you mean %q?", tag, near).Fix("Correct the tag.")
		}
	}
	// What follows is about the files: at plan time the user also carries the broker's hash.
	if c.Broker != nil {
		return
	}
	algorithm, known := algorithms[u.HashingAlgorithm]
	switch {
	case u.Password != nil && u.PasswordHash != nil:
		c.Invalid("password_hash", "A user has either password or password_hash.").Fix("Remove one.")
	case u.Password != nil && u.Password.text == "":
		c.Invalid("password", "The password is empty.").Fix(`Set it, or write password_hash = "" for a user without one.`)
	case u.PasswordHash == nil && u.HashingAlgorithm != "":
		c.Invalid("hashing_algorithm", "hashing_algorithm describes password_hash, which is not set.").Fix("Remove it.")
	case u.PasswordHash == nil || u.PasswordHash.text == "":
	case !known:
		c.oneOf("hashing_algorithm", strings.TrimPrefix(u.HashingAlgorithm, algorithmPrefix), "sha256", "sha512", "md5")
	default:
		if raw, err := base64.StdEncoding.DecodeString(u.PasswordHash.text); err != nil || len(raw) != saltSize+algorithm.Size() {
			c.Invalid("password_hash", "This is not a salted %s hash in base64, so no password would match it.", algorithm).
				Fix("Check hashing_algorithm, or make a hash with rabbitmqctl hash_password.")
		}
	}
}
