package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// pki writes a private CA, a server's and a client's certificate, and a key
// that signs tokens, into a folder.
func pki(t testing.TB) (dir string, signer *ecdsa.PrivateKey) {
	t.Helper()
	dir = t.TempDir()
	save := func(name, kind string, der []byte, err error) {
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	var ca *x509.Certificate
	for i, name := range []string{"ca", "server", "client"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check(t, err)
		certificate := &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)), Subject: pkix.Name{CommonName: name},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature,
		}
		if ca == nil {
			ca, signer = certificate, key
			ca.IsCA, ca.BasicConstraintsValid, ca.KeyUsage = true, true, x509.KeyUsageCertSign
		}
		der, err := x509.CreateCertificate(rand.Reader, certificate, ca, &key.PublicKey, signer)
		save(name+".pem", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(key)
		save(name+".key", "PRIVATE KEY", der, err)
	}
	der, err := x509.MarshalPKIXPublicKey(&signer.PublicKey)
	save("signer.pem", "PUBLIC KEY", der, err)
	return dir, signer
}

const tlsSettings = `
management.ssl.ip = 127.0.0.1
management.ssl.port = @HTTPS_PORT@
management.ssl.cacertfile = DIR/ca.pem
management.ssl.certfile = DIR/server.pem
management.ssl.keyfile = DIR/server.key
listeners.ssl.1 = 127.0.0.1:@AMQPS_PORT@
ssl_options.cacertfile = DIR/ca.pem
ssl_options.certfile = DIR/server.pem
ssl_options.keyfile = DIR/server.key
`

// replaces shows that both the management API and AMQP work.
func (s *shop) replaces(env ...string) {
	s.t.Helper()
	s.node.fill(s.t, s.vhost, "orders", "new", 3)
	s.change("direct", quorum).with(env...).apply(append(consent, "--allow", "default-exchange", "--stats-age", "1s")...)
	s.node.holds(s.t, s.vhost, "work", 3)
}

func TestTLSAndOAuth(t *testing.T) {
	t.Parallel()
	dir, signer := pki(t)
	n := private(t, strings.ReplaceAll(tlsSettings+`
auth_backends.1 = internal
auth_backends.2 = rabbit_auth_backend_oauth2
auth_oauth2.resource_server_id = rabbitmq
auth_oauth2.default_key = static
auth_oauth2.signing_keys.static = DIR/signer.pem`, "DIR", dir), "rabbitmq_auth_backend_oauth2")

	s := newShop(t, n, classic)
	https := s.with("RABBITMQ_ENDPOINT=https://127.0.0.1:" + n.ports["HTTPS_PORT"] + "/")
	https.try("plan").failsInOneLine("set RABBITMQ_CACERT")
	https.with("RABBITMQ_INSECURE=true").settled()
	s.with("RABBITMQ_ENDPOINT=" + strings.Replace(n.endpoint, "http", "https", 1)).try("plan").failsInOneLine("does not speak TLS")
	s.replaces(append(https.env, "RABBITMQ_CACERT="+dir+"/ca.pem")...)

	token := func(expires time.Duration) string {
		signed, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
			"sub": "pipeline", "aud": []string{"rabbitmq"}, "exp": time.Now().Add(expires).Unix(),
			"scope": []string{"rabbitmq.tag:administrator", "rabbitmq.configure:*/*", "rabbitmq.read:*/*", "rabbitmq.write:*/*"},
		}).SignedString(signer)
		check(t, err)
		return "RABBITMQ_TOKEN=" + signed
	}
	s = newShop(t, n, classic)
	s.with(token(-time.Hour)).try("plan").failsInOneLine("refused the token")
	s.replaces(token(time.Hour), "RABBITMQ_PASSWORD=unused")
	s.change("direct", classic).with(token(time.Hour)).apply("--destroy", "--allow", "data-loss")
	s.with(token(time.Hour)).apply()
}

func TestMutualTLSUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	dir, _ := pki(t)
	n := private(t, strings.ReplaceAll(tlsSettings+`
management.path_prefix = /mq
management.ssl.verify = verify_peer
management.ssl.fail_if_no_peer_cert = true
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true`, "DIR", dir))
	s := newShop(t, n, classic)
	https := s.with("RABBITMQ_ENDPOINT=https://127.0.0.1:"+n.ports["HTTPS_PORT"]+"/mq/", "RABBITMQ_CACERT="+dir+"/ca.pem")
	https.try("plan").failsInOneLine("set RABBITMQ_CLIENTCERT")
	s.replaces(append(https.env, "RABBITMQ_CLIENTCERT="+dir+"/client.pem", "RABBITMQ_CLIENTKEY="+dir+"/client.key")...)
}

func TestProxyFromTheEnvironment(t *testing.T) {
	t.Parallel()
	n := shared(t)
	between := newProxy(t, nil, n)
	// Loopback addresses bypass a proxy. Only the proxy ever sees this name.
	p := newProject(t, n).declare(manyQueues, n.vhost(t), 1).with("RABBITMQ_ENDPOINT=http://broker.invalid", "HTTP_PROXY="+between.URL)
	if p.apply(); between.writes.Load() != 5 {
		t.Errorf("%d writes went through the proxy", between.writes.Load())
	}
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	t.Parallel()
	n := shared(t)
	elsewhere := newProxy(t, nil, n)
	p, _ := newProject(t, n).declare(manyQueues, "any", 1).through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect) //nolint:gosec // That is the fault.
	}, n)
	if p.try("plan").failsInOneLine("credentials never follow a redirect"); elsewhere.requests.Load() > 0 {
		t.Error("the redirect was followed")
	}
}

// A marker goes in every place that holds a secret, and must come out of none.
func TestNoOutputHoldsASecret(t *testing.T) {
	t.Parallel()
	const marker = "S3CR3TMARK"
	n := shared(t)
	name := n.vhost(t)
	n.api(t, "PUT", "users/"+name+"-ci", `{"password":"`+marker+`login","tags":"administrator"}`)
	t.Cleanup(func() {
		for _, path := range []string{"users/" + name + "-ci", "users/" + name, "global-parameters/" + name} {
			_, _, _ = n.request("DELETE", path, "")
		}
	})
	text := strings.NewReplacer("NAME", name, "MARK", marker).Replace(`
variable "token" {
  type      = string
  sensitive = true
  default   = "MARKdefault"
}
user "NAME" { password = "MARKpassword" }
global_parameter "NAME" { value = { plain = var.token, api-key = "MARKkey" } }
vhost "NAME" {
  federation_upstream "up" {
    definition = { uri = ["amqp://user:MARKupstream@127.0.0.1:1", "amqps://127.0.0.1:1?password=MARKquery"] }
  }
  shovel "out" {
    definition = { src-uri = "amqp://user:${var.token}@127.0.0.1:1", src-queue = "a", dest-uri = "amqp://user:MARKshovel@127.0.0.1:1" }
  }
  queue "hooked" {
    arguments = { x-hook = "https://user:MARKhook@127.0.0.1:1" }
    binding {
      source    = "amq.headers"
      arguments = { hook = "https://user:MARKbinding@127.0.0.1:1" }
    }
  }
}`)
	p := newProject(t, n.as(name+"-ci", marker+"login")).with("RMQTF_VAR_token=" + marker + "env")
	hash := marker
	everything := func(p *project, applies int) {
		t.Helper()
		for _, args := range [][]string{
			{"validate"}, {"validate", "--format", "json"}, {"validate", "--format", "github"}, {"fmt", "--check"},
			{"plan"}, {"plan", "--format", "json"}, {"plan", "--format", "markdown", "--out", "plan.json"}, {"plan", "--destroy"},
			{"plan", "--against", "old"}, {"graph"}, {"graph", "--format", "dot"}, {"route", "--exchange", "amq.headers"}, {"export"},
			{"import", "--vhost", name}, applying("--allow", "replace", "--format", "json"), applying("--allow", "replace"),
		} {
			r := p.try(args...)
			if args[0] == "apply" {
				r.exits(applies)
			}
			saved, _ := os.ReadFile(filepath.Join(p.dir, "plan.json"))
			if output := r.stdout + r.stderr + string(saved); strings.Contains(output, marker) || strings.Contains(output, hash) {
				t.Errorf("%v shows a secret: %s", args, r)
			}
		}
	}
	edit := func(old, current string) *project { return p.write("main.hcl", strings.ReplaceAll(text, old, current)) }

	everything(p.write("main.hcl", text).write("old/main.hcl", text), 0)
	var stored struct {
		Hash string `json:"password_hash"`
	}
	n.get(t, "users/"+name, &stored)
	hash = stored.Hash
	everything(edit(marker, marker+"2").with("RMQTF_VAR_token="+marker+"other"), 0)

	// The broker echoes a URI that it cannot use.
	everything(edit("shovel@127.0.0.1:1", "shovel@127.0.0.1:1/a/b?heartbeat=x"), 1)
	for _, mistake := range [][2]string{
		{`password"`, `password`}, {`"` + marker + `password"`, marker + "password"}, {`default"`, `default" oops`},
		{`{ password = "`, `{ pasword = "`}, {`shovel@127.0.0.1:1"`, `shovel x@127.0.0.1:port"`}, {`src-queue`, `src-qeueu`},
		{`plain = var.token`, `plain = tonumber(var.token)`}, {`queue "hooked" {`, "queue \"hooked\" {\nname = var.token"},
	} {
		everything(edit(mistake[0], mistake[1]), 1)
	}
	p.write("main.hcl", text).write("bad.vars.hcl", `token = "`+marker+`file" !`)
	for _, r := range []result{
		p.try("plan", "--var-file", "bad.vars.hcl"), p.try("plan", "--var", marker),
		p.with("RABBITMQ_PASSWORD=" + marker).try("plan"), p.with("RABBITMQ_TOKEN=" + marker).try("plan"),
		p.try("plan", "--endpoint", fmt.Sprintf("%s/wrong", strings.Replace(n.endpoint, "//", "//user:"+marker+"@", 1))),
		p.try("plan", "--endpoint", "http://user:"+marker+"/x@127.0.0.1:1"), p.with("RABBITMQ_CLIENTKEY=" + marker).try("plan"),
	} {
		if r.exits(1); strings.Contains(r.stdout+r.stderr, marker) {
			t.Errorf("a secret is shown: %s", r)
		}
	}
	p.run(0, "export", "--include-secrets").says(marker + "shovel")
}
