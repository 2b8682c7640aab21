// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/image.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>

#include "target/elf/debug_file.h"
#include "target/elf/dynamic.h"

/* A PLT stub loads its pointer within this many instructions. */
#define STUB_MAX_INSNS 3

/* What is wrong with a file that starts so, to follow its name; or NULL. */
static const char *header_fault(int fd)
{
	Elf64_Ehdr header = { 0 };
	ssize_t size = pread(fd, &header, sizeof(header), 0);

	if (size <= 0)
		return size ? "cannot be read" : "is empty: name a compiled program or library";
	if (!memcmp(header.e_ident, "#!", 2))
		return "is a script: name its interpreter, or the program that it runs";
	if (!memcmp(header.e_ident, "!<ar", 4))
		return "is a static library: name a program that is linked with it";
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return "is not an ELF file: name a compiled program or library";
	if (header.e_ident[EI_CLASS] == ELFCLASS32)
		return "is a 32-bit file, and only 64-bit code can be probed: use a 64-bit build";
	if (size < (ssize_t)sizeof(header))
		return "is truncated: copy or build it again";
	if (header.e_ident[EI_CLASS] != ELFCLASS64)
		return "has a damaged ELF header: copy or build it again";
	if (header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_machine != NATIVE_MACHINE)
		return "is built for another architecture: use it on a machine that can run it";
	if (header.e_type == ET_REL)
		return "is an object file: name the program or library that it is linked into";
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return "is neither a program nor a shared library";
	return NULL;
}

bool image_is_native(int fd)
{
	return !header_fault(fd);
}

static bool fits(const struct image *image, __u64 offset, __u64 size)
{
	return offset <= image->size && size <= image->size - offset;
}

static const char *read_segments(struct image *image)
{
	static const char truncated[] = "is truncated or damaged: copy or build it again";
	bool has_code = false;
	Elf64_Ehdr header;
	size_t count;

	if (!image->bytes || !fits(image, 0, sizeof(header)) || elf_getphdrnum(image->elf, &count))
		return truncated;
	memcpy(&header, image->bytes, sizeof(header));
	image->is_x86 = header.e_machine == EM_X86_64;
	image->fixed_address = header.e_type == ET_EXEC;
	if (!fits(image, header.e_shoff, (__u64)header.e_shnum * sizeof(Elf64_Shdr)))
		return truncated;
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;

		if (!gelf_getphdr(image->elf, (int)i, &segment))
			return truncated;
		if (segment.p_type != PT_LOAD || !segment.p_filesz)
			continue;
		if (!fits(image, segment.p_offset, segment.p_filesz) ||
		    segment.p_vaddr > INT64_MAX - segment.p_filesz)
			return truncated;
		has_code |= segment.p_flags & PF_X;
		*vec_push(&image->segments) = segment;
		*vec_push(&image->binary->segments) = segment;
	}
	return has_code ? NULL : "holds no code: if it is a debug file, name the binary itself";
}

Elf_Scn *image_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *found = gelf_getshdr(section, header)
					    ? elf_strptr(elf, names, header->sh_name)
					    : NULL;

		if (found && !strcmp(found, name))
			return section;
	}
	return NULL;
}

static void describe(struct image *image)
{
	static const char *const stubs[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	static const char *const go_marks[] = { ".go.buildinfo", ".gopclntab", ".note.go.buildid" };
	struct dynamic dynamic;
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(stubs); i++) {
		if (image_section(image->elf, stubs[i], &header))
			*vec_push(&image->stubs) =
				(struct code){ .address = header.sh_addr, .size = header.sh_size };
	}
	for (size_t i = 0; i < ARRAY_SIZE(go_marks); i++)
		image->binary->is_go |= image_section(image->elf, go_marks[i], &header) != NULL;

	dynamic_read(image->elf, &dynamic);
	/* libc has an interpreter, and a static PIE has none. */
	image->binary->is_library = !image->fixed_address && !dynamic.is_pie &&
				    (dynamic.soname || !dynamic.has_interpreter);
	image->patches_code = dynamic.patches_code;
	dynamic_clear(&dynamic);
	image->build_id = debug_file_build_id(image->elf);
}

/* libdwfl's own search would ask debuginfod servers, and knows nothing of other roots. */
static int find_debug_file(Dwfl_Module *module, void **userdata, const char *name, Dwarf_Addr base,
			   const char *file_name, const char *link, GElf_Word crc, char **found)
{
	struct image *image = *userdata;
	GElf_Shdr header;

	(void)module, (void)name, (void)base, (void)file_name, (void)link, (void)crc;
	/* Any other request is for the file that dwz shares out, which libdw finds by itself. */
	if (image->debug_file_sought || image_section(image->elf, ".debug_info", &header))
		return -1;
	image->debug_file_sought = true;
	return debug_file_open(image->elf, image->binary->path, image->pid, found);
}

static int load(struct image *image)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_debug_file };
	const char *path = image->binary->path;
	AUTO_CLOSE int fd = fcntl(image->binary->fd, F_DUPFD_CLOEXEC, 0);
	Dwarf_Addr bias = 0;
	void **userdata;

	if (fd < 0)
		return log_err(-errno, "cannot read %s: %s", path, strerror(errno));
	image->dwfl = xcheck(dwfl_begin(&callbacks));
	image->module = dwfl_report_elf(image->dwfl, "", path, fd, 0, true);
	if (image->module) {
		fd = -1;
		dwfl_report_end(image->dwfl, NULL, NULL);
		dwfl_module_info(image->module, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
		*userdata = image;
		image->elf = dwfl_module_getelf(image->module, &bias);
	}
	if (!image->elf || bias)
		return log_err(-ENOEXEC, "%s is truncated or damaged: copy or build it again",
			       path);
	image->bytes = (const __u8 *)elf_rawfile(image->elf, &image->size);
	return 0;
}

/*
 * The file is mapped, so a build that is copied over it meanwhile would end bpfprof with SIGBUS.
 * A lease makes that writer wait. SIGURG, which tells of one, is ignored by default.
 */
static int lease_file(const struct binary *binary)
{
	AUTO_CLOSE int fd = open(binary->attach_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_RDLCK))
		return -1;
	return take_fd(fd);
}

int image_open(struct binary *binary, pid_t pid, struct image **out)
{
	AUTO(image_freep) struct image *image = xcalloc(1, sizeof(*image));
	const char *fault;

	image->lease_fd = lease_file(binary);
	fault = header_fault(binary->fd);
	image->binary = binary_hold(binary);
	image->pid = pid;
	if (!fault) {
		int err = load(image);

		if (err)
			return err;
		fault = read_segments(image);
	}
	if (fault)
		return log_err(-ENOEXEC, "%s %s", binary->path, fault);
	describe(image);
	if (image->is_x86)
		image->x86 = x86_decoder_new();
	*out = take_ptr(image);
	return 0;
}

void image_free(struct image *image)
{
	if (!image)
		return;
	x86_decoder_free(image->x86);
	vec_free(&image->relocations);
	vec_free(&image->stubs);
	vec_free(&image->segments);
	free(image->build_id);
	dwfl_end(image->dwfl);
	fd_close(&image->lease_fd);
	binary_release(image->binary);
	free(image);
}

static struct code bytes_at(const struct image *image, __u64 address, GElf_Word flags)
{
	vec_for(segment, &image->segments) {
		__u64 skip = address - segment->p_vaddr;

		if (skip < segment->p_filesz && (segment->p_flags & flags) == flags)
			return (struct code){ .bytes = image->bytes + segment->p_offset + skip,
					      .size = segment->p_filesz - skip,
					      .address = address };
	}
	return (struct code){ .address = address };
}

struct code image_data(const struct image *image, __u64 address)
{
	return bytes_at(image, address, 0);
}

struct code image_code(const struct image *image, __u64 address)
{
	return bytes_at(image, address, PF_X);
}

__u64 image_offset(const struct image *image, __u64 address)
{
	return image_code(image, address).bytes - image->bytes;
}

bool image_is_stub(const struct image *image, __u64 address)
{
	vec_for(stubs, &image->stubs) {
		if (address - stubs->address < stubs->size)
			return true;
	}
	return false;
}

bool image_decode(const struct image *image, __u64 address, struct registers *registers,
		  struct insn *insn)
{
	struct code code = image_code(image, address);

	if (!code.size)
		return false;
	if (!(image->is_x86 ? x86_decode(image->x86, code, registers, insn)
			    : arm64_decode(code, registers, insn)))
		return false;
	if (insn->ref_kind == REF_CONSTANT)
		insn->ref_kind = image->fixed_address ? REF_ADDRESS : REF_NONE;
	return true;
}

static void add_relocation(struct image *image, const GElf_Rela *rela, Elf_Scn *symbols)
{
	struct relocation *relocation = vec_push(&image->relocations);
	unsigned int type = GELF_R_TYPE(rela->r_info);
	GElf_Shdr header;
	GElf_Sym symbol;

	relocation->address = rela->r_offset;
	relocation->ifunc = type == (image->is_x86 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE);
	if (!GELF_R_SYM(rela->r_info)) {
		relocation->value = rela->r_addend;
	} else if (gelf_getshdr(symbols, &header) &&
		   gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(rela->r_info),
			       &symbol)) {
		relocation->value = symbol.st_shndx ? symbol.st_value + rela->r_addend : 0;
		relocation->symbol = elf_strptr(image->elf, header.sh_link, symbol.st_name);
	}
}

static int compare_relocations(const void *a, const void *b)
{
	const struct relocation *left = a;
	const struct relocation *right = b;

	return COMPARE(left->address, right->address);
}

void image_relocate(struct image *image)
{
	if (image->relocated)
		return;
	image->relocated = true;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		Elf_Scn *symbols;
		Elf_Data *data;
		GElf_Shdr header;
		GElf_Rela rela;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC))
			continue;
		data = elf_getdata(section, NULL);
		symbols = elf_getscn(image->elf, header.sh_link);
		for (int i = 0; gelf_getrela(data, i, &rela); i++)
			add_relocation(image, &rela, symbols);
	}
	vec_sort(&image->relocations, compare_relocations);
}

static const struct relocation *relocation_at(struct image *image, __u64 address)
{
	const struct relocation wanted = { .address = address };

	image_relocate(image);
	return vec_find_first(&image->relocations, &wanted, compare_relocations);
}

__u64 image_pointer(struct image *image, __u64 address)
{
	const struct relocation *found;
	struct code data = image_data(image, address);
	__u64 value = 0;

	if (data.size < sizeof(value))
		return 0;
	found = relocation_at(image, address);
	if (found)
		return found->ifunc ? 0 : found->value;
	memcpy(&value, data.bytes, sizeof(value));
	return value;
}

const char *image_import(struct image *image, __u64 address)
{
	struct registers registers = { 0 };
	struct insn insn;

	for (int i = 0; i < STUB_MAX_INSNS && image_decode(image, address, &registers, &insn);
	     i++) {
		const struct relocation *found =
			insn.ref_kind == REF_LOAD ? relocation_at(image, insn.ref) : NULL;

		if (found || insn.flow != FLOW_NEXT)
			return found ? found->symbol : NULL;
		address += insn.length;
	}
	return NULL;
}
