package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// post sends JSON. Its errors hold nothing of the URL but the host, and nothing
// of the reply but its status, since a server may echo a secret path.
func post[Body []postableAlert | webhookMessage](ctx context.Context, to *url.URL, body Body) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "", bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.URL = to
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "usagebus")
	if password, _ := to.User.Password(); to.User != nil {
		request.SetBasicAuth(to.User.Username(), password)
	}
	// A client would quote the URL in errors, and follow a redirect with a GET that passes for success.
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, 64<<10) // so that the connection is used again
	switch code := reply.StatusCode; {
	case code/100 == 2:
		return nil
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w with status %d %s", errRefused, code, http.StatusText(code))
	default:
		return fmt.Errorf("status %d %s", code, http.StatusText(code))
	}
}
