#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# image.sh LAYOUT TAG ARCH=PROGRAM... writes an OCI layout whose one tag is an index of an image for
# each architecture. It needs neither a daemon nor root.
set -eu

for tool in umoci jq; do
	command -v $tool >/dev/null || { echo "$tool is missing: run 'make deps image'" >&2; exit 1; }
done

layout=$1 tag=$2
shift 2
work=$layout.partial
rm -rf "$work"
mkdir -p "$work/root"
trap 'rm -rf "$work"' EXIT

umoci init --layout "$work/oci"
for pair; do
	arch=${pair%%=*}
	image=$work/oci:$arch
	install -m 755 "${pair#*=}" "$work/root/bpfprof"
	umoci new --image "$image"
	umoci insert --rootless --image "$image" "$work/root/bpfprof" /bpfprof
	umoci config --image "$image" --os linux --architecture "$arch" \
		--config.entrypoint /bpfprof --config.cmd help --config.exposedports 9789/tcp \
		--config.label org.opencontainers.image.title=bpfprof \
		--config.label "org.opencontainers.image.version=$tag" \
		--config.label 'org.opencontainers.image.licenses=GPL-2.0-only OR BSD-2-Clause'
done
umoci gc --layout "$work/oci"

# umoci cannot join images into an index. So far, each is tagged with its architecture.
type=application/vnd.oci.image.index.v1+json
name=org.opencontainers.image.ref.name
jq -c --arg type $type --arg name $name '{schemaVersion: 2, mediaType: $type, manifests: [
	.manifests[] | {mediaType, digest, size, platform: {os: "linux", architecture: .annotations[$name]}}
]}' "$work/oci/index.json" >"$work/index"
digest=$(sha256sum <"$work/index" | cut -d ' ' -f 1)
jq -n --arg type $type --arg name $name --arg tag "$tag" --arg digest "sha256:$digest" \
	--argjson size "$(wc -c <"$work/index")" '{schemaVersion: 2, mediaType: $type, manifests: [
	{mediaType: $type, digest: $digest, size: $size, annotations: {($name): $tag}}
]}' >"$work/oci/index.json"
mv "$work/index" "$work/oci/blobs/sha256/$digest"

chmod -R a+rX "$work/oci"
rm -rf "$layout"
mv "$work/oci" "$layout"
