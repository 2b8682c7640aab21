// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A BPF object's legacy maps: finding them, and putting their descriptors into the code. */
#include <stdint.h>

#include "target/object/legacy_maps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(bytes_clear) struct bytes image = { xmemdup(data, size), size };
	AUTO(legacy_maps_clear) struct legacy_maps legacy = {};
	AUTO_FREE int *fds = NULL;

	log_set_level(LOG_SILENT);
	log_error("%s", "");
	if (legacy_maps_extract(&image, "fuzz", &legacy)) {
		if (!*log_last_error())
			abort();
		return 0;
	}
	vec_for(use, &legacy.uses) {
		if (use->map >= legacy.maps.count ||
		    use->file_offset + sizeof(struct bpf_insn) > size)
			abort();
	}
	fds = xcalloc(legacy.maps.count + 1, sizeof(*fds));
	legacy_maps_link(&legacy, fds, image.data);
	return 0;
}
