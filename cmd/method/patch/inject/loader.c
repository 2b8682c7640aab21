// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/loader.h"

#include <gelf.h>
#include <sys/syscall.h>

#include "method/patch/inject/module_patch.h"

#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)
#define MAX_STUB 128

/* Addresses are those that it was linked at. */
struct loader {
	struct binary identity; /* only what tells one file from another */
	__u64 entry;
	Elf64_Phdr text;
	__u64 debug_state;
	bool is_separate;
	VEC(struct branch {
		__u64 address;
		__u8 bytes[8];
	})
	calls;
	__u8 under_stub[MAX_STUB];
};

/*
 * The system calls are those of raise(), with the signal unblocked meanwhile. It keeps every
 * register, and a jump to _dl_debug_state() follows it.
 */
#define LOCAL __attribute__((visibility("hidden"))) /* or arm64's GOT gives both one address */
extern const __u8 loader_stub[] LOCAL, loader_stub_end[] LOCAL;
/* clang-format off */
#ifdef __x86_64__
#define BRANCH_SIZE 5
#define BRANCH_STEP 1
#define JUMP_OPCODE 0xe9
#define CALL_OPCODE 0xe8
#define SYSCALL(name) "mov $" NUMBER(name) ", %eax; syscall\n"
#define STUB \
	"push %rax; push %rcx; push %rdx; push %rsi; push %rdi; push %r10; push %r11\n" \
	"push $(1 << (" NUMBER(LOADER_SIGNAL) " - 1))\n" \
	"push $" NUMBER(SIG_UNBLOCK) "; pop %rdi; mov %rsp, %rsi; mov %rsp, %rdx\n" \
	"push $8; pop %r10\n" SYSCALL(SYS_rt_sigprocmask) \
	SYSCALL(SYS_getpid) "mov %eax, %edi\n" SYSCALL(SYS_gettid) "mov %eax, %esi\n" \
	"push $" NUMBER(LOADER_SIGNAL) "; pop %rdx\n" SYSCALL(SYS_tgkill) \
	"push $" NUMBER(SIG_SETMASK) "; pop %rdi; mov %rsp, %rsi; push $0; pop %rdx\n" \
	SYSCALL(SYS_rt_sigprocmask) \
	"pop %rax; pop %r11; pop %r10; pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax\n"
#else
#define BRANCH_SIZE 4
#define BRANCH_STEP 4
#define JUMP_OPCODE 0x14000000U
#define LINK_BIT 0x80000000U
#define DISTANCE_MASK 0x03ffffffU
#define SYSCALL(name) "mov x8, #" NUMBER(name) "; svc #0\n"
#define STUB \
	"stp x0, x1, [sp, #-48]!; stp x2, x3, [sp, #16]\n" \
	"mov x0, #(1 << (" NUMBER(LOADER_SIGNAL) " - 1)); stp x8, x0, [sp, #32]\n" \
	"mov x0, #" NUMBER(SIG_UNBLOCK) "; add x1, sp, #40; mov x2, x1; mov x3, #8\n" \
	SYSCALL(SYS_rt_sigprocmask) \
	SYSCALL(SYS_gettid) "mov x1, x0\n" SYSCALL(SYS_getpid) \
	"mov x2, #" NUMBER(LOADER_SIGNAL) "\n" SYSCALL(SYS_tgkill) \
	"mov x0, #" NUMBER(SIG_SETMASK) "; add x1, sp, #40; mov x2, #0\n" \
	SYSCALL(SYS_rt_sigprocmask) \
	"ldr x8, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #48\n"
#endif
__asm__(".pushsection .rodata; .balign 4\nloader_stub:\n" STUB "loader_stub_end:\n.popsection");
/* clang-format on */

#ifdef __x86_64__
/* Gives the call or jump in `bytes` a new destination. False if they are neither. */
static bool aim(__u8 *bytes, __u64 address, __u64 destination)
{
	__s32 distance = (__s32)(destination - address - BRANCH_SIZE);

	memcpy(bytes + 1, &distance, sizeof(distance));
	return *bytes == JUMP_OPCODE || *bytes == CALL_OPCODE;
}
#else
static bool aim(__u8 *bytes, __u64 address, __u64 destination)
{
	__u32 insn;

	memcpy(&insn, bytes, sizeof(insn));
	insn = (insn & ~DISTANCE_MASK) | ((destination - address) / BRANCH_SIZE & DISTANCE_MASK);
	memcpy(bytes, &insn, sizeof(insn));
	return (insn & ~(DISTANCE_MASK | LINK_BIT)) == JUMP_OPCODE;
}
#endif

static size_t stub_size(void)
{
	return (__u64)loader_stub_end - (__u64)loader_stub + BRANCH_SIZE;
}

/* The rest of the last page of code is in no segment. */
static __u64 stub_address(const struct loader *loader)
{
	return (loader->text.p_vaddr + loader->text.p_filesz + BRANCH_STEP - 1) & -BRANCH_STEP;
}

static void read_symbols(struct loader *loader, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		Elf_Data *data;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB))
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
			const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

			if (!name || symbol.st_shndx == SHN_UNDEF)
				continue;
			if (!strcmp(name, "_dl_debug_state"))
				loader->debug_state = symbol.st_value;
			loader->is_separate |= !strcmp(name, "_rtld_global");
		}
	}
}

/* Other bytes are most unlikely to hold a branch's opcode and just that distance. */
static void find_calls(struct loader *loader, int fd)
{
	const Elf64_Phdr *text = &loader->text;
	__u64 stub = stub_address(loader);
	AUTO_FREE __u8 *code = NULL;

	if (text->p_filesz > (__u64)loader->identity.size ||
	    stub + stub_size() > segment_pages(text, 0).end)
		return;
	code = xcalloc(1, stub - text->p_vaddr + MAX_STUB);
	if (pread(fd, code, stub - text->p_vaddr + MAX_STUB, (off_t)text->p_offset) <= 0)
		return;
	memcpy(loader->under_stub, code + stub - text->p_vaddr, MAX_STUB);
	for (size_t i = 0; i + BRANCH_SIZE <= text->p_filesz; i += BRANCH_STEP) {
		struct branch call = { text->p_vaddr + i, {} };

		memcpy(call.bytes, code + i, BRANCH_SIZE);
		if (aim(call.bytes, call.address, loader->debug_state) &&
		    !memcmp(call.bytes, code + i, BRANCH_SIZE))
			*vec_push(&loader->calls) = call;
	}
}

static void read_loader(struct loader *loader, int fd)
{
	Elf *elf;
	GElf_Ehdr header;
	GElf_Phdr segment;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (gelf_getclass(elf) == ELFCLASS64 && gelf_getehdr(elf, &header)) {
		loader->entry = header.e_entry;
		read_symbols(loader, elf);
		for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
			if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
			    loader->debug_state - segment.p_vaddr < segment.p_filesz)
				loader->text = segment;
		}
	}
	elf_end(elf);
	if (loader->debug_state && loader->text.p_filesz)
		find_calls(loader, fd);
}

static const struct loader *loader_of(struct patched_family *family, const struct binary *binary)
{
	struct loader *loader;

	vec_for(known, &family->loaders) {
		const struct binary *other = &(*known)->identity;

		if (other->dev == binary->dev && other->inode == binary->inode &&
		    other->size == binary->size &&
		    !memcmp(&other->modified, &binary->modified, sizeof(other->modified)))
			return *known;
	}
	loader = xcalloc(1, sizeof(*loader));
	loader->identity = *binary;
	read_loader(loader, binary->fd);
	*vec_push(&family->loaders) = loader;
	return loader;
}

struct loaded_loader loader_find(const struct space *space)
{
	pid_t thread = space->code.mappings.items->thread;
	struct loaded_loader found = { .bias = process_read_aux(thread, AT_BASE) };
	AUTO(binary_releasep) struct binary *binary = NULL;

	if (!found.bias)
		process_open_executable(thread, &binary);
	/* Its first pages may be a patched copy. */
	vec_for(mapping, &space->code.mappings) {
		if (found.bias && mapping->start >= found.bias && mapping->inode) {
			mapping_open(mapping, &binary);
			break;
		}
	}
	if (!binary)
		return found;
	found.file = loader_of(space->family, binary);
	found.bias = found.bias ?: process_read_aux(thread, AT_ENTRY) - found.file->entry;
	found.code = segment_pages(&found.file->text, found.bias);
	found.is_separate = found.file->is_separate;
	if (found.file->calls.count) {
		found.stub.start = found.bias + stub_address(found.file);
		found.stub.end = found.stub.start + stub_size();
	}
	return found;
}

/* Leads each call to the stub or back, if it is as expected. */
static bool redirect(const struct space *space, const struct loaded_loader *loader, bool to_stub)
{
	bool all = true;

	vec_for(call, &loader->file->calls) {
		__u64 address = loader->bias + call->address;
		struct branch ours = *call;

		aim(ours.bytes, address, loader->stub.start);
		all &= space_has(space, address, to_stub ? call->bytes : ours.bytes, BRANCH_SIZE) &&
		       space_write(space, address, to_stub ? ours.bytes : call->bytes, BRANCH_SIZE);
	}
	return all;
}

bool loader_is_watched(const struct space *space, const struct loaded_loader *loader)
{
	return loader->stub.start &&
	       space_has(space, loader->stub.start, loader_stub, stub_size() - BRANCH_SIZE);
}

bool loader_watch(const struct space *space, const struct loaded_loader *loader)
{
	size_t body = stub_size() - BRANCH_SIZE;
	__u32 jump = JUMP_OPCODE;
	__u8 stub[MAX_STUB];

	if (!loader->stub.start ||
	    !space_has(space, loader->stub.start, loader->file->under_stub, stub_size()))
		return false;
	memcpy(stub, loader_stub, body);
	memcpy(stub + body, &jump, sizeof(jump));
	aim(stub + body, loader->stub.start + body, loader->bias + loader->file->debug_state);
	return space_write(space, loader->stub.start, stub, stub_size()) &&
	       redirect(space, loader, true);
}

void loader_unwatch(const struct space *space, const struct loaded_loader *loader)
{
	redirect(space, loader, false);
	space_write(space, loader->stub.start, loader->file->under_stub, stub_size());
}
