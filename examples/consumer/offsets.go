package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unicode/utf8"
)

// offsets knows, for each partition, the offset below which every message is done.
type offsets struct {
	path string

	mu    sync.Mutex
	below map[string]int
}

// loadOffsets reads what commit wrote, if anything, and checks that it can be written again.
func loadOffsets(path string) (*offsets, error) {
	o := &offsets{path: path, below: map[string]int{}}
	data, err := os.ReadFile(path)
	if err == nil {
		o.below, err = parseOffsets(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; correct the file, or remove it to start from the beginning", path, err)
	}
	return o, o.commit()
}

// parseOffsets decodes a JSON object of partitions and their offsets. It rejects
// null, which would otherwise mean 0 and have every message handled again.
func parseOffsets(data []byte) (map[string]int, error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) == 0 {
		return nil, errors.New("the file is empty")
	}
	if !utf8.Valid(data) || bytes.ContainsRune(data, 0) {
		return nil, errors.New("the file must be UTF-8 text, not UTF-16 or another encoding")
	}
	var saved map[string]*int
	if err := json.Unmarshal(data, &saved); err != nil {
		return nil, fmt.Errorf(`the file must be JSON like {"p0": 12}: %w`, err)
	}
	if saved == nil {
		return nil, errors.New("the file holds null instead of offsets")
	}
	below := map[string]int{}
	for partition, offset := range saved {
		if err := checkVisible("partition", partition); err != nil {
			return nil, err
		}
		if offset == nil {
			return nil, fmt.Errorf("the offset of partition %q is null", partition)
		}
		if *offset < 0 {
			return nil, fmt.Errorf("the offset of partition %q is %d, which is negative", partition, *offset)
		}
		below[partition] = *offset
	}
	return below, nil
}

func (o *offsets) has(m message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return m.offset < o.below[m.partition]
}

func (o *offsets) add(m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.below[m.partition] = m.offset + 1
}

// commit replaces the file in one step, so that a kill leaves the old offsets or the new.
func (o *offsets) commit() error {
	o.mu.Lock()
	data, err := json.Marshal(o.below)
	o.mu.Unlock()
	if err == nil {
		err = os.WriteFile(o.path+".new", data, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(o.path+".new", o.path)
}
