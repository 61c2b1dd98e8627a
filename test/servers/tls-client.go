// Usage: client ADDRESS NAME < ROOTS. It exits 0 if Go accepts the server under that name.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"os"
)

func main() {
	bundle, _ := io.ReadAll(os.Stdin)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	connection, err := tls.Dial("tcp", os.Args[1], &tls.Config{RootCAs: roots, ServerName: os.Args[2]})
	if err != nil {
		log.Fatal(err)
	}
	connection.Close()
}
