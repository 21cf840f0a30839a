// The documents of docs/views.md and docs/api.md, as far as the page reads them.

type Figure = number | null;
type Severity = "critical" | "warning";
type Verdict = Severity | "ok" | "unknown";

interface Head { title: string; technology: string; time: string; seconds: Figure }

interface Status {
  version: string; problem: string | null; status: Verdict; time: string | null; oldest: string | null;
  interval_seconds: Figure; sweeps: number; events: Figure; history: boolean;
}

interface PortLabel { guid: string; port: number; name: string | null; label: string; kind: string; panel: string | null }

interface Figures {
  utilization: Figure; stall: Figure; discards: Figure; bytes_per_second: Figure;
  packets_per_second: Figure; errors_per_second: Figure; scores: Record<string, Figure>;
}

interface LinkEnd extends PortLabel, Figures { lid: Figure; status: string; reason: string | null; cleared: boolean }

interface LinkRow {
  a: LinkEnd; b: LinkEnd | null; state: "active" | "not_active" | "down"; rate: string | null;
  gbps: Figure; severity: Severity | null;
}

interface Finding {
  id: string; kind: string; severity: Severity; state: string; opened: string | null;
  ports: PortLabel[]; host_list: string; victims: number; summary: string; advice: string;
}

interface Spread { total: number; mean: number; max: number }
interface Traffic { ports: number; unknown: number; bytes_per_second: Spread | null; utilization: Spread | null; stall: Spread | null; buckets: number[] }
interface GroupStats { name: string; ports: number; unanswered_ports: number; internal: Traffic; sent: Traffic; received: Traffic }
interface Throughput { time: string; bytes_per_second: Figure; packets_per_second: Figure; stalled_ports: Figure }

interface Overview extends Head {
  status: Verdict; problem: string | null;
  seconds_since_read: Record<string, number | undefined>;
  fabric: { switches: number; hosts: number; adapters: number; routers: number; links: number };
  finding_counts: { critical: number; warning: number; silenced: number };
  checked: { name: string; state: "checked" | "partly" | "not_checked"; reason: string | null }[]; advisories: string[];
  findings: Finding[]; notes: string[]; throughput: Throughput; trend: Throughput[];
  groups: GroupStats[]; virtual_fabrics: GroupStats[]; busiest: LinkRow[];
  sweep: {
    seconds: number; mads_sent: number; retries: number; timeouts: number; ports: number;
    read_ports: number; silent_ports: number; skipped_ports: number; cleared_ports: number;
  };
}

interface LinkTable extends Head {
  sort: string; thresholds: Record<string, number>; total: number; offset: number; links: LinkRow[];
}

interface CounterRow {
  name: string; is_error: boolean; unit_bytes: Figure; value: Figure; rate: Figure; flag: string | null; series: Figure[];
}

/** A gauge with lanes or bounds is an object by those. */
type Measured = Record<string, string | number | Record<string, number | undefined> | undefined>;

interface EndPage {
  utilization: Figure[]; stall: Figure[]; counters: CounterRow[]; gauges: [string, string][]; lanes_lost: number;
  gauge_series: Record<string, Figure[] | undefined>; measured: Measured;
  down_reason: string | null; vls: (Figures & { vl: number })[];
  error_info: { counter: string; cause: string; new: boolean }[];
}

interface LinkPage extends Head {
  link: LinkRow; findings: Finding[]; held_up_by: Finding[]; times: string[]; a: EndPage; b: EndPage | null;
}

/** What has a colour on a map or a front panel. */
interface Shaded { utilization: Figure; stall: Figure; errors_per_second: Figure; lifetime_errors?: number }
interface Mark extends Shaded { links: number; down: number; named_by: number[]; held_up_by: number[]; chosen: boolean }
interface Cell extends Mark { label: string; guid: string; port: Figure }
interface Block extends Mark { label: string; guid: string | null; tier: number; fold: Figure; hosts: number; missing: boolean; after?: number; cells: Cell[] }
interface Bundle extends Mark { blocks: [number, number]; guid: string; port: number }
interface Fold { kind: string; number: number; guid: string }

interface FabricMap extends Head {
  findings: Finding[]; folds: Fold[]; open: Figure; chosen: Figure; blocks: Block[]; bundles: Bundle[];
}

interface NodeRow { guid: string; name: string | null; label: string; kind: string; lid: Figure; host: string | null; is_gone: boolean }
interface PanelPort { port: number; panel: string | null; link: LinkRow | null; is_missed: boolean; is_internal: boolean }

interface NodePage extends Head {
  node: NodeRow; vendor_id: number; device_id: number; present: boolean; findings: Finding[]; ports: PanelPort[];
  gauges: [string, string][];
}

interface Job {
  id: string; name: string | null; user: string | null; hosts: number; host_list: string;
  bytes_per_second: Figure; utilization: Figure; stall: Figure; findings: number; severity: Severity | null;
}

interface FabricEvent {
  time: string; kind: string; finding: string | null; severity: Severity | null;
  ports: { guid: string; port: number; name: string | null }[]; summary: string;
}

interface HostVerdict { name: string; status: Verdict; links: number; expected_links: number; reason: string }
interface Episode extends Finding { start: string; end: string | null }

interface HostPage extends Head {
  status: Verdict; hosts: number; host_list: string; verdicts: HostVerdict[]; adapters: NodeRow[];
  findings: Finding[]; nearby: Finding[]; held_up_by: Finding[];
  timeline: { since: string; episodes: Episode[]; unwatched: [string, string][] } | null;
}

interface RailHost { name: string; status: Verdict; reason: string; cells: string }
interface RailGroup { label: string; rails: { name: string; leaf: string | null }[]; hosts: RailHost[] }

interface RankedEnd { guid: string; port: number; name: string | null; rises: Record<string, number> }
interface RankedLink { a: RankedEnd; b: RankedEnd | null }

/** By route. */
interface Documents {
  status: Status; overview: Overview; links: LinkTable; link: LinkPage; map: FabricMap; node: NodePage;
  nodes: Head & { total: number; nodes: NodeRow[] }; jobs: Head & { total: Figure; problem: string | null; jobs: Job[] };
  events: { events: FabricEvent[] }; "history/events": { events: FabricEvent[] };
  host: HostPage; rails: Head & { groups: RailGroup[] };
  "history/links": { links_read: number; links_risen: number; links: RankedLink[] };
  history: { since: string; until: string };
}

interface Heat { reference: string; is_merged: boolean; labels: string[]; cells: ({ share: number; verdict: Verdict } | null)[][] }
interface Rail { title: string; heat: Heat | null; rows: string[][] }

/** What a report holds. */
interface ReportDocuments {
  version: string; overview: Overview; maps: FabricMap[];
  sheet: { headline: string; paragraphs: string[]; remarks: string[]; rails: Rail[] };
}
