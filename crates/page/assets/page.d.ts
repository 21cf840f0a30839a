// The types that the modules share.

type Handler = (event: never) => unknown;
type Props = Record<string, string | number | boolean | null | undefined | Handler | Record<string, string>>;
interface Shape { tag: string; props: Props; children: (Shape | string)[] }
type Content = Shape | string | number | false | null | undefined | Content[];

type Params = Record<string, string | number | null | undefined>;
interface Route { view: string; params: Record<string, string | undefined> }

/** A view whose documents have come. `draw` is called again whenever anything changes. */
interface View { title: string; head?: Head; draw: () => Content }

interface Column<Row> {
  title: string;
  cell: (row: Row) => Content;
  /** Classes: `number` aligns it right, and `wide` hides it on a phone. */
  look?: string;
  /** The value of the parameter `sort` that orders by it. */
  sort?: string;
}

type CsvRow = Record<string, string | number | null>;
