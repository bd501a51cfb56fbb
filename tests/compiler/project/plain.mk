program: main.o constant.o libarchived.a libshared.so
	$(CXX) $(CFLAGS) main.o constant.o -L. -larchived -lshared -Wl,-rpath,$(CURDIR) -o $@

libarchived.a: archived.o
	$(AR) rcs $@ $<

libshared.so: shared.c
	$(CC) $(CFLAGS) -shared -fPIC -Wl,--no-undefined $< -o $@
