/* A PKCS#11 module that passes every call to REAL_MODULE, which reads CONF. While the file SWITCH is there, each call
   takes 200 ms. No PKCS#11 function has over nine arguments, and each is the size of a pointer. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long word;
typedef word (*function)(word, word, word, word, word, word, word, word, word);
struct list {
  unsigned char version[2];
  function functions[68];
};

static struct list *real, own;

#define TEN(each, tens) each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) \
  each(tens##5) each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define ALL(each) TEN(each, ) TEN(each, 1) TEN(each, 2) TEN(each, 3) TEN(each, 4) TEN(each, 5) \
  each(60) each(61) each(62) each(63) each(64) each(65) each(66) each(67)

#define DEFINE(at) \
  static word slow##at(word a, word b, word c, word d, word e, word f, word g, word h, word i) { \
    if (access(SWITCH, F_OK) == 0) usleep(200000); \
    return real->functions[at](a, b, c, d, e, f, g, h, i); \
  }
#define INSTALL(at) own.functions[at] = slow##at;

ALL(DEFINE)

word C_GetFunctionList(struct list **result) {
  setenv("SOFTHSM2_CONF", CONF, 1);
  void *module = dlopen(REAL_MODULE, RTLD_NOW | RTLD_DEEPBIND);
  ((word(*)(struct list **))dlsym(module, "C_GetFunctionList"))(&real);
  own = *real;
  ALL(INSTALL)
  *result = &own;
  return 0;
}
