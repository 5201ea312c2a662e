// The admin API's answers, as far as the console reads them. ../admin/openapi.yaml has them whole.

type Role = "viewer" | "approver" | "admin";
interface Caller { name: string; role: Role }
interface Status { missions: Record<string, number>; pending_approvals: number; gateways: number }

interface Mission {
  id: string; state: string; goal: string; subject: string; approver: string; cause?: string;
  created_at: string; expires_at: string; source?: string; parent?: string; successor?: string; project?: string; labels?: Record<string, string>; ended_at?: string; revision: number;
  legs: string[]; tainted: boolean; tainted_by?: string;
}
interface ListedMission extends Mission { children: number; used: Record<string, number> }
interface MissionPage { missions: ListedMission[]; next?: string }
interface Usage { name: string; used: number; limit: number; mission_id?: string }
interface Activity { permitted: number; refused: number; last_at?: string }
interface Receipt {
  writes: { text: string; count: number }[]; reads: number; tokens: number; files?: { changed: number; commits: number }; partial?: boolean;
  refused: { method: string; url: string; reason: string; count: number; command?: string }[];
}
interface MissionView extends Mission {
  usage: Usage[]; inherited_usage: Usage[];
  revisions: { revision: number; summary: string; actor: string; created_at: string }[];
  description: { terms: { name: string; text: string }[]; allows: { summary: string; rules: string[] }[] };
}

interface Approval {
  id: string; mission_id: string; state: string; grant: string; method: string; origin: string; why: string;
  names_host?: string; decided_by?: string; parameter_digest: string; created_at: string; expires_at: string;
  path?: string; summary?: string; credential?: string; tainted_by?: string; bound?: string; ungranted?: string;
  for_mission?: boolean; for_project?: boolean; for_host?: boolean; denied_before?: string; waiting?: number; waits_until?: string;
  for?: string; granted?: string; cause?: string; evaluation_id?: string; changed_at?: string;
}
interface ApprovalPage { approvals: Approval[]; next?: string }
interface ApprovalView extends Approval {
  root_id: string; goal: string; subject: string; body_unlisted?: boolean; url?: string; headers?: Record<string, string[]>;
  parameters?: { name: string; value: string }[]; body?: string; body_base64?: string;
}

interface Decision {
  node?: string; seq: number; time: string; event_type: string; summary: string;
  mission_id?: string; outcome?: string; reason?: string; host?: string; evaluation_id?: string;
  result?: { outcome: string; status?: number; error?: string; detail?: string };
  record: {
    action?: { name: string }; resource?: { id: string }; channel_class?: string; destination?: string; audience?: string; count?: number;
    grant?: string; detail?: string; contributing_constraints?: string[]; parameter_names?: string[];
    approval?: { id: string; approver?: string }; credential?: { name: string };
  };
}
interface DecisionPage { records: Decision[]; next?: string; node?: string; damage?: { seq: number } }
interface Counts { from: string; step_seconds: number; permit: number[]; deny: number[]; reading: boolean; known_since?: string }

interface Chain {
  ok: boolean; node?: string; records: number; checkpoint: number; files: number; crashes: number; unrecorded_crashes: number;
  breaks?: { file: string; line: number; seq: number; reason: string }[];
}
interface Scope {
  config: string; lethal_trifecta_enforcement: string; private_ranges: string[]; allow_from: string[] | null; posture: string[];
  channels: { name: string; run: string; serve: string; note: string }[];
  credentials: { name: string; type: string; hosts: string[]; note: string }[];
  revocation: { gateways: number; worst_case_seconds: number; note: string };
  upstream_proxy: { url: string; note: string } | null;
  decision_point: { url: string; note: string } | null;
  store: { kind: string; location: string; note: string };
  platforms: { name: string; bypasses: string[]; tested: string }[];
}

type Child = Node | string | false | null | undefined | Child[];
type Query = Record<string, string | number | undefined>;

/** What a page is opened with. The signal ends when the reader leaves it. */
interface Visit { main: HTMLElement; id: string; query: URLSearchParams; caller: Caller; signal: AbortSignal }

/** Answers an approval, and may suspend its root Mission too. */
type Decide = (verdict: "approve" | "deny", query?: Query, suspends?: boolean) => void;
