// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

// A client of servers on a Unix socket.
//
//	client key                  prints a new key and its self-signed certificate
//	client https SOCKET N       N connections, four at a time, with three requests each
//	client memcached SOCKET N   the same, with a set and two gets
//	client stats SOCKET         prints memcached's statistics
package main

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
)

const atOnce = 4

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func printKey() {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	pem.Encode(os.Stdout, &pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	pem.Encode(os.Stdout, &pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

// Sends a request, and returns the reply once it ends as expected.
func ask(connection net.Conn, request, end string) (reply string) {
	must(fmt.Fprint(connection, request))
	for reader := bufio.NewReader(connection); !strings.HasSuffix(reply, end); {
		reply += must(reader.ReadString('\n'))
	}
	return reply
}

func converse(protocol, socket string) {
	connection := must(net.Dial("unix", socket))
	defer connection.Close()
	if protocol == "memcached" {
		ask(connection, "set key 0 0 5\r\nvalue\r\n", "STORED\r\n")
		ask(connection, "get key\r\n", "value\r\nEND\r\n")
		ask(connection, "get other\r\n", "END\r\n")
		return
	}
	secure := tls.Client(connection, &tls.Config{InsecureSkipVerify: true})
	for i := 0; i < 3; i++ {
		ask(secure, "GET / HTTP/1.1\r\nHost: test\r\n\r\n", "\r\n\r\nhello\n")
	}
}

func main() {
	switch os.Args[1] {
	case "key":
		printKey()
	case "stats":
		fmt.Print(ask(must(net.Dial("unix", os.Args[2])), "stats\r\n", "END\r\n"))
	default:
		var group sync.WaitGroup
		for i := 0; i < atOnce; i++ {
			group.Add(1)
			go func() {
				defer group.Done()
				for n := must(strconv.Atoi(os.Args[3])) / atOnce; n > 0; n-- {
					converse(os.Args[1], os.Args[2])
				}
			}()
		}
		group.Wait()
	}
}
