/* smp_set PATH ATTRIBUTE MODIFIER OFFSET HEX: reads an attribute by directed route, overwrites some
 * bytes, and writes it back. It plants faults, and so works only under ibsim. */
#include <infiniband/mad.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments)
{
    if (count != 6 || !getenv("IBSIM_SOCKNAME"))
        return 2;
    int classes[] = {IB_SMI_CLASS, IB_SMI_DIRECT_CLASS};
    struct ibmad_port *port = mad_rpc_open_port("ibsim0", 1, classes, 2);
    ib_portid_t to = {0};
    uint8_t data[256] = {0};
    unsigned attribute = strtoul(arguments[2], NULL, 0), modifier = strtoul(arguments[3], NULL, 0);
    if (!port || str2drpath(&to.drpath, arguments[1], 0xffff, 0xffff) < 0 ||
        !smp_query_via(data, &to, attribute, modifier, 0, port))
        return 1;
    if (attribute == IB_ATTR_PORT_INFO) {
        /* Zero leaves the port's states alone. */
        data[32] &= 0xf0;
        data[33] &= 0x0f;
    }
    uint8_t *at = data + atoi(arguments[4]);
    for (const char *hex = arguments[5]; *hex; hex += 2)
        sscanf(hex, "%2hhx", at++);
    return !smp_set_via(data, &to, attribute, modifier, 0, port);
}
