import * as assert from 'uvu/assert';
import { groupReaders } from '../../../agent/discovery/readers.ts';
import { suite } from '../../suite.ts';

const test = suite('grouping readers');

const reader = (name, hasCard = true) => ({ name, hasCard });
const device = (address, serial) => ({ serial, node: `usb/${address}` });
const bus = (ours, others = []) => ({ ours: ours.map((each) => ({ device: each })), others, plainNodes: [] });

// Each group is shown as its readers, and its devices with their USB serial numbers.
for (const [behaviour, readers, onBus, groups] of [
  [
    'gives each device the reader that names it, whatever their order, and before it has a card',
    [reader('Pico (BBB) 00 00'), reader('Pico (AAA) 01 00', false)],
    bus([device(2, 'AAA'), device(3, 'BBB')]),
    ['Pico (AAA): usb/2 AAA', 'Pico (BBB): usb/3 BBB'],
  ],
  [
    'reads a serial number that is padded, and takes no prefix for it',
    [reader('Nitrokey HSM (DENK0100001    ) 00 00')],
    bus([device(2, 'DENK01'), device(3, 'DENK0100001')]),
    ['Nitrokey HSM (DENK0100001    ): usb/3 DENK0100001', ': usb/2 DENK01'],
  ],
  [
    'keeps two devices with one USB serial number apart',
    [reader('Pico (AAA) 00 00'), reader('Pico (AAA) 01 00')],
    bus([device(2, 'AAA'), device(3, 'AAA')]),
    ['Pico (AAA) 00 00: usb/2 AAA', 'Pico (AAA) 01 00: usb/3 AAA'],
  ],
  [
    "leaves another HSMDevice's reader alone",
    [reader('Pico (BBB) 00 00')],
    bus([device(2, 'AAA')], [device(3, 'BBB')]),
    [': usb/2 AAA'],
  ],
  ['sees no reader while none of its devices is plugged in', [reader('Reader 00 00')], bus([]), [': ']],
  [
    'gives the only nameless card to the only device',
    [reader('Reader 00 00'), reader('Reader 00 01', false)],
    bus([device(2, 'AAA')]),
    ['Reader 00 00: usb/2 AAA'],
  ],
  [
    'claims no USB serial number on a guess',
    [reader('Reader 00 00'), reader('Reader 01 00')],
    bus([device(2, 'AAA'), device(3, 'BBB')]),
    ['Reader 00 00: usb/2 undefined', 'Reader 01 00: usb/3 undefined'],
  ],
  [
    'leaves the choice to labels where nameless cards outnumber the devices',
    [reader('Badge 00 00'), reader('Pico 01 00')],
    bus([device(2, 'AAA')]),
    ['Badge 00 00, Pico 01 00: usb/2 AAA'],
  ],
  [
    'without a bus, has a group for each card',
    [reader('Pico (AAA) 00 00'), reader('Reader 01 00'), reader('Empty 02 00', false)],
    undefined,
    ['Pico (AAA): ', 'Reader 01 00: '],
  ],
  ['without a bus or a card, still has a group', [], undefined, [': ']],
]) {
  test(behaviour, () => {
    const devicesOf = (group) => group.bus?.ours.map(({ device: { node, serial } }) => `${node} ${serial}`) ?? [];
    assert.equal(
      groupReaders(readers, onBus).map((group) => `${group.readers.join(', ')}: ${devicesOf(group).join(', ')}`),
      groups,
    );
  });
}

test.run();
