package main

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func getJSON[Answer any](ctx context.Context, url string, answer *Answer) error {
	body, err := get(ctx, url)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

// getMetrics returns a lookup of the metrics with no labels. One that is missing meets no target.
func getMetrics(ctx context.Context, url string) (func(name string) float64, error) {
	body, err := get(ctx, url)
	return func(name string) float64 {
		_, rest, _ := strings.Cut(string(body), "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return math.MaxFloat32
		}
		return value
	}, err
}
