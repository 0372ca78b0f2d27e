package bus

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/schema"
)

// Credentials has the flags and variables of the nats command. They go to --server alone.
type Credentials struct {
	User        string `env:"USAGEBUS_USER,NATS_USER" placeholder:"USER" help:"User name; without a password, a token."`
	Password    string `env:"USAGEBUS_PASSWORD,NATS_PASSWORD" placeholder:"PASSWORD" help:"Password. Prefer the variable."`
	Token       string `env:"USAGEBUS_TOKEN,NATS_TOKEN" placeholder:"TOKEN" help:"Token. Prefer the variable."`
	Creds       string `env:"USAGEBUS_CREDS,NATS_CREDS" placeholder:"FILE" help:"Credentials file, with a user's JWT and seed."`
	Nkey        string `env:"USAGEBUS_NKEY,NATS_NKEY" placeholder:"FILE" help:"File with a user's nkey seed."`
	TLSCert     string `name:"tlscert" env:"USAGEBUS_TLSCERT,NATS_CERT" placeholder:"FILE" help:"Client certificate, for mutual TLS."`
	TLSKey      string `name:"tlskey" env:"USAGEBUS_TLSKEY,NATS_KEY" placeholder:"FILE" help:"The client certificate's key."`
	TLSCA       string `name:"tlsca" env:"USAGEBUS_TLSCA,NATS_CA" placeholder:"FILE" help:"Authorities to trust for the server's certificate (the system's)."`
	TLSFirst    bool   `name:"tlsfirst" help:"Start TLS before the server's greeting."`
	InboxPrefix string `placeholder:"PREFIX" help:"Where replies come (_INBOX.USER with a password, otherwise _INBOX). A publisher's is always _INBOX_NODE."`
}

// options takes the user that is in the server's URL, if one is. The client prefers that to the flags.
func (c Credentials) options(urlUser string) ([]nats.Option, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	var options []nats.Option
	user := urlUser
	if c.Password != "" {
		options = append(options, nats.UserInfo(c.User, c.Password))
		user = cmp.Or(user, c.User)
	} else if token := cmp.Or(c.User, c.Token); token != "" {
		options = append(options, nats.Token(token))
	}
	inbox := c.InboxPrefix
	if inbox == "" && user != "" {
		// Permissions can then keep each user to its own replies.
		inbox = nats.InboxPrefix + schema.Token(user)
	}
	if inbox != "" {
		options = append(options, nats.CustomInboxPrefix(inbox))
	}
	if c.Creds != "" {
		options = append(options, nats.UserCredentials(c.Creds))
	}
	if c.Nkey != "" {
		nkey, err := nats.NkeyOptionFromSeed(c.Nkey)
		if err != nil {
			return nil, fmt.Errorf("--nkey: %w", err)
		}
		options = append(options, nkey)
	}
	if c.TLSCert != "" {
		options = append(options, nats.ClientCert(c.TLSCert, c.TLSKey))
	}
	if c.TLSCA != "" {
		options = append(options, nats.RootCAs(c.TLSCA))
	}
	if c.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	return options, nil
}

func (c Credentials) check() error {
	switch {
	case c.Password != "" && c.User == "":
		return errors.New("--password (or NATS_PASSWORD) needs --user")
	case c.Token != "" && c.User != "":
		return errors.New("give --token (or NATS_TOKEN) or --user (or NATS_USER), not both")
	case c.Creds != "" && c.Nkey != "":
		return errors.New("give --creds (or NATS_CREDS) or --nkey (or NATS_NKEY), not both")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tlscert (or NATS_CERT) and --tlskey (or NATS_KEY) go together")
	}
	for _, file := range []struct{ flag, path string }{{"creds", c.Creds}, {"nkey", c.Nkey}, {"tlscert", c.TLSCert}, {"tlskey", c.TLSKey}, {"tlsca", c.TLSCA}} {
		if file.path == "" {
			continue
		}
		// The path is not quoted: it may be the secret itself, given by mistake.
		if _, err := os.Stat(file.path); err != nil {
			return fmt.Errorf("--%s (or NATS_%s) must name a file: %w", file.flag, strings.ToUpper(strings.TrimPrefix(file.flag, "tls")), errors.Unwrap(err))
		}
	}
	return nil
}
