// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The format `pprof`. Protobuf readers merge messages that follow each other, so each string,
 * location and sample is packed at once, as a profile of its own.
 */
#include <zlib.h>

#include "base/text.h"
#include "format/flame.h"
#include "format/records.h"
#include "pprof.pb-c.h"

#define PART(...) \
	(&(Pprof__Profile){ PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), __VA_ARGS__ })
#define MAPPING_ID 1
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

struct pprof {
	ProtobufCBuffer buffer;
	z_stream gzip;
	FILE *out;
	const struct flame *flame;
	struct names strings;
	struct names places; /* each is a location, and a function with the same id */
	uint64_t *stack; /* filled from its end, so the innermost location is first */
	size_t max_depth;
};

static void compress_pending(struct pprof *self, int flush)
{
	unsigned char chunk[BUFSIZ];

	do {
		self->gzip.next_out = chunk;
		self->gzip.avail_out = sizeof(chunk);
		deflate(&self->gzip, flush);
		fwrite_unlocked(chunk, 1, sizeof(chunk) - self->gzip.avail_out, self->out);
	} while (!self->gzip.avail_out);
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
	struct pprof *self = (struct pprof *)buffer;

	self->gzip.next_in = (unsigned char *)bytes;
	self->gzip.avail_in = size;
	compress_pending(self, Z_NO_FLUSH);
}

static void put(struct pprof *self, const Pprof__Profile *part)
{
	pprof__profile__pack_to_buffer(part, &self->buffer);
}

static int64_t string_index(struct pprof *self, const char *text)
{
	size_t count = self->strings.count;
	size_t index = names_number(&self->strings, text);

	if (index == count) {
		AUTO_FREE char *printable = text_printable(text);

		put(self, PART(.n_string_table = 1, .string_table = &printable));
	}
	return (int64_t)index;
}

static uint64_t location_id(struct pprof *self, const char *name, const struct source_line *source)
{
	const char *file = source ? source->file ?: "" : "";
	Pprof__Function function = PPROF__FUNCTION__INIT;
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;
	size_t count = self->places.count;
	char key[64];

	function.name = string_index(self, name);
	function.filename = string_index(self, file);
	line.line = source ? source->number : 0;
	snprintf(key, sizeof(key), "%ld %ld %ld", function.name, function.filename, line.line);
	location.id = function.id = line.function_id = 1 + names_number(&self->places, key);
	if (location.id <= count)
		return location.id;
	location.mapping_id = MAPPING_ID;
	location.n_line = 1;
	location.line = &(Pprof__Line *){ &line };
	put(self, PART(.n_location = 1, .location = &(Pprof__Location *){ &location },
		       .n_function = 1, .function = &(Pprof__Function *){ &function }));
	return location.id;
}

static void put_type(struct pprof *self, const char *name, const char *unit)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = string_index(self, name);
	type.unit = string_index(self, strcmp(unit, "ns") ? unit : "nanoseconds");
	put(self, PART(.n_sample_type = 1, .sample_type = &(Pprof__ValueType *){ &type }));
}

/* What goes before the metric in each sample, or NULL. pprof shows the last value by default. */
static const char *first_type(const struct flame *flame)
{
	if (flame->sampled)
		return "samples";
	return flame->compares ? "old" : flame->of_programs ? NULL : "calls";
}

static void put_sample(struct pprof *self, const struct call_node *node, uint64_t *top)
{
	const struct flame *flame = self->flame;
	struct sample_sum own = call_self(node);
	__u64 first = flame->sampled ? own.samples : flame->compares ? own.old : node->calls;
	int64_t values[] = { (int64_t)first, (int64_t)own.value };
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	sample.location_id = top;
	sample.n_location_id = self->stack + self->max_depth - top;
	sample.value = values + !first_type(flame);
	sample.n_value = values + ARRAY_SIZE(values) - sample.value;
	if (first || own.value)
		put(self, PART(.n_sample = 1, .sample = &(Pprof__Sample *){ &sample }));
}

/* The recursion in this file goes only as deep as the stacks, which their sources limit. */
// NOLINTBEGIN(misc-no-recursion)
static size_t depth_of(const struct call_node *node)
{
	size_t depth = 0;

	vec_for(child, &node->children) {
		size_t below = 1 + depth_of(child);

		depth = below > depth ? below : depth;
	}
	return depth;
}

/* A line is no frame to pprof, but a place in its function, and so takes that one's slot. */
static void put_children(struct pprof *self, const struct call_node *node, uint64_t *top)
{
	vec_for(child, &node->children) {
		bool is_place = child->site.line && node->site.name;
		uint64_t *slot = is_place ? top : top - 1;
		uint64_t before = *slot;

		if (child->site.line)
			*slot = location_id(self, node->site.name ?: child->site.line->function,
					    child->site.line);
		else
			*slot = location_id(self, child->site.name, NULL);
		put_sample(self, child, slot);
		put_children(self, child, slot);
		*slot = before;
	}
}
// NOLINTEND(misc-no-recursion)

static void put_heading(struct pprof *self)
{
	const struct flame *flame = self->flame;
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	int64_t comments[2];

	string_index(self, "");
	if (first_type(flame))
		put_type(self, first_type(flame), flame->compares ? flame->metric->unit : "count");
	put_type(self, flame->metric->name, flame->metric->unit);
	comments[0] = string_index(self, flame->title);
	comments[1] = string_index(self, flame->subtitle);
	/* Without it, pprof would look for a binary to take names from. */
	mapping.id = MAPPING_ID;
	mapping.has_functions = true;
	put(self, PART(.n_mapping = 1, .mapping = &(Pprof__Mapping *){ &mapping },
		       .n_comment = ARRAY_SIZE(comments), .comment = comments));
}

static void write_pprof(const struct printer *printer,
			const struct row_kind *kind __attribute__((unused)),
			const void *result __attribute__((unused)))
{
	const struct flame *flame = printer->flame;
	size_t depth = depth_of(flame->root);
	AUTO_FREE uint64_t *stack = xcalloc(depth + 1, sizeof(*stack));
	struct pprof self = { { append },
			      .out = printer->output->file,
			      .flame = flame,
			      .stack = stack,
			      .max_depth = depth };

	if (deflateInit2(&self.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY))
		mem_exhausted();
	put_heading(&self);
	put_children(&self, flame->root, stack + depth);
	compress_pending(&self, Z_FINISH);
	deflateEnd(&self.gzip);
	names_clear(&self.strings);
	names_clear(&self.places);
}

const struct format format_pprof = { .write = write_pprof,
				     .records = &records_flame,
				     .cumulative = true,
				     .draws = true,
				     .is_binary = true };
