# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The field tests: bpfprof on programs that others wrote, against counts that they keep themselves.

FIELD := $(BUILD)/field
FIELD_SOURCES := tests/field/programs
FIELD_SERVERS := $(foreach go,debian newest,$(FIELD)/server_$(go) $(FIELD)/server_$(go)_stripped)
# The agents' programs are also measured by fentry, which takes a guest.
FIELD_MACHINES := host $(HOST_ARCH)-6.12

$(FIELD):
	@mkdir -p $@

$(FIELD)/lua: $(FIELD_SOURCES)/lua.c | $(FIELD)
	$(call say,CC,$@)
	$(Q)$(CC) $(FIX_CFLAGS) $< -l:liblua5.4.a -lm -o $@

$(FIELD)/sql $(FIELD)/wal: $(FIELD)/%: $(FIELD_SOURCES)/%.c | $(FIELD)
	$(call say,CC,$@)
	$(Q)$(CC) $(FIX_CFLAGS) $< -l:libsqlite3.a -lm -o $@

$(FIELD_SERVERS): $(FIELD_SOURCES)/server.go | $(FIELD)
	$(call say,GO,$@)
	$(Q)GOCACHE=$(CACHE)/go CGO_ENABLED=0 $(if $(findstring newest,$(@F)),"$$($(GUEST) go)",go) build \
		$(if $(findstring stripped,$(@F)),-ldflags='-s -w') -o $@ $<

$(FIELD)/client: $(FIELD_SOURCES)/client.go | $(FIELD)
	$(call say,GO,$@)
	$(Q)GOCACHE=$(CACHE)/go CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<

.PHONY: field field-files ready-field
field-files: $(FIELD)/lua $(FIELD)/sql $(FIELD)/wal $(FIELD)/client $(FIELD_SERVERS)
	@:

ready-field:
	$(call prepare,$(FIELD_MACHINES))
	@$(MAKE) $(JOBS) field-files

field:
	$(Q)$(RUN_SUITES) --field $(FIELD_MACHINES) $(if $(T),--select '$(T)')
