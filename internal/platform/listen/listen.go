// Package listen is the rule for our servers that ask for a secret: beyond loopback it travels in TLS, unless a flag says otherwise.
package listen

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strings"
)

// Config has the values of a flag, such as --listen, and of its companions -tlscert, -tlskey and -unencrypted.
type Config struct {
	Flag, Example   string // for errors
	Address         string
	TLSCert, TLSKey string
	Unencrypted     bool
}

// Resolve returns where to listen, and the TLS to serve there, or nil for none.
// The certificate's files are read again for each new connection.
func (c Config) Resolve() (*net.TCPAddr, *tls.Config, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Address)
	if err != nil {
		return nil, nil, fmt.Errorf("%s takes HOST:PORT, such as %s: %w", c.Flag, c.Example, err)
	}
	if !address.IP.IsLoopback() && c.TLSCert == "" && !c.Unencrypted {
		return nil, nil, fmt.Errorf("%[1]s %[2]q is not a loopback address: give %[1]s-tlscert and %[1]s-tlskey, "+
			"or %[1]s-unencrypted to let the network see the secret and all samples", c.Flag, c.Address)
	}
	if address.IP == nil {
		address.IP = net.IPv4zero
	}
	secure, err := c.tlsConfig()
	return address, secure, err
}

func (c Config) tlsConfig() (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		return nil, nil
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, fmt.Errorf("%[1]s-tlscert and %[1]s-tlskey go together", c.Flag)
	}
	certificate, err := loadCertificate(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("cannot load the files of %[1]s-tlscert and %[1]s-tlskey: %[2]w", c.Flag, err)
	}
	return &tls.Config{GetCertificate: certificate.get, MinVersion: tls.VersionTLS12}, nil
}

// PublicHost is the name under which other machines reach a server and accept its certificate.
func PublicHost(ip net.IP, secure *tls.Config) string {
	host := ip.String()
	if ip.IsUnspecified() {
		host, _ = os.Hostname()
	}
	if secure == nil {
		return host
	}
	served, _ := secure.GetCertificate(nil) // ours always has one
	leaf := served.Leaf
	if leaf.VerifyHostname(host) == nil {
		return host
	}
	for _, name := range leaf.DNSNames {
		if !strings.HasPrefix(name, "*") {
			return name
		}
	}
	if len(leaf.IPAddresses) > 0 {
		return leaf.IPAddresses[0].String()
	}
	return host
}
