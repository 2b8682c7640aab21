// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

// server N [idles]: a net/http server on a Unix socket, and four clients that each send it N requests.
// It prints how many its handler served, and the mean nanoseconds of work() by its own clock.
// With `idles` it then sleeps until it is killed.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"reflect"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const clients = 4

var served, workNs int64

func check(err error) {
	if err != nil {
		panic(err)
	}
}

//go:noinline
func work(seed string) (sum [sha256.Size]byte) {
	copy(sum[:], seed)
	for i := 0; i < 300; i++ {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

// deep makes its goroutine's stack grow, and so move.
//
//go:noinline
func deep(levels int) int {
	var ballast [512]int

	if levels > 0 {
		ballast[levels] = deep(levels - 1)
	}
	return ballast[levels%7] + 1
}

func handle(w http.ResponseWriter, r *http.Request) {
	// A call by reflection has assembly functions of the runtime open while the stack moves.
	reflect.ValueOf(deep).Call([]reflect.Value{reflect.ValueOf(15)})
	start := time.Now()
	sum := work(r.URL.Path)
	atomic.AddInt64(&workNs, int64(time.Since(start)))
	atomic.AddInt64(&served, 1)
	check(json.NewEncoder(w).Encode(map[string]string{"path": r.URL.Path, "sum": fmt.Sprint(sum)}))
}

func send(requests int, done *sync.WaitGroup) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", "http.sock")
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial}}
	for i := 0; i < requests; i++ {
		var reply map[string]string
		path := "/" + strconv.Itoa(i)
		response, err := client.Get("http://local" + path)
		check(err)
		check(json.NewDecoder(response.Body).Decode(&reply))
		check(response.Body.Close())
		if reply["path"] != path {
			panic(reply)
		}
	}
	client.CloseIdleConnections()
	done.Done()
}

func main() {
	var done sync.WaitGroup

	requests, err := strconv.Atoi(os.Args[1])
	check(err)
	listener, err := net.Listen("unix", "http.sock")
	check(err)
	server := http.Server{Handler: http.HandlerFunc(handle)}
	go server.Serve(listener)
	done.Add(clients)
	for i := 0; i < clients; i++ {
		go send(requests, &done)
	}
	done.Wait()
	check(server.Shutdown(context.Background()))
	for runtime.NumGoroutine() > 1 {
		time.Sleep(time.Millisecond)
	}
	fmt.Println(served, workNs/served)
	if len(os.Args) > 2 {
		time.Sleep(time.Hour)
	}
}
