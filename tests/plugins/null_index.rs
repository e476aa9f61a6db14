//! A plugin in Rust, with no crate and no code of lakedex's: `rust-nulls` answers IS NULL on a
//! column of any type. It declares the ABI by itself, and fills only the least that it must.

use std::ffi::c_void;
use std::mem::{size_of, zeroed};
use std::ptr::{null, null_mut};

type Status = i32;
type This = *mut c_void;
/// The host's error, which this plugin only hands back to the host.
type Error = *mut c_void;

const OK: Status = 0;
const EXACT: u64 = 1;
const ORDER_BY_ID: u64 = 2;
const FILE: View = View::of("nulls");

#[repr(C)]
#[derive(Clone, Copy)]
struct View(*const u8, u64);

impl View {
    const fn of(text: &'static str) -> View {
        View(text.as_ptr(), text.len() as u64)
    }
}

#[repr(C)]
struct Bytes {
    view: View,
    free: Option<unsafe extern "C" fn(This)>,
    owner: This,
}

impl Bytes {
    unsafe fn release(self) {
        if let Some(free) = self.free {
            free(self.owner)
        }
    }
}

#[repr(C)]
struct Prefix(u32, u32);

impl Prefix {
    const fn of<T>() -> Prefix {
        Prefix(size_of::<T>() as u32, 1)
    }
}

#[repr(C)]
struct Object {
    prefix: Prefix,
    capabilities: u64,
    this: This,
    release: Option<unsafe extern "C" fn(This)>,
}

#[repr(C)]
struct ArrowSchema {
    unused: [usize; 7],
    release: Option<unsafe extern "C" fn(*mut ArrowSchema)>,
    private: This,
}

#[repr(C)]
struct ArrowArray {
    length: i64,
    unused: [i64; 4],
    buffers: *const *const u8,
    children: *const *const ArrowArray,
    dictionary: This,
    release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    private: This,
}

#[repr(C)]
struct Host {
    object: Object,
    unused: [usize; 6],
    ipc_decode:
        unsafe extern "C" fn(This, View, &mut ArrowSchema, &mut ArrowArray, Error) -> Status,
    ipc_encode: usize,
    json_text: unsafe extern "C" fn(This, View, View, u64, &mut Bytes, Error) -> Status,
}

#[repr(C)]
struct TrainingData {
    object: Object,
    next_batch_ipc: unsafe extern "C" fn(This, &mut Bytes, Error) -> Status,
}

#[repr(C)]
struct Store {
    object: Object,
    unused: [usize; 2],
    create: unsafe extern "C" fn(This, View, &mut u64, Error) -> Status,
    append: unsafe extern "C" fn(This, u64, View, Error) -> Status,
    finish: unsafe extern "C" fn(This, u64, Error) -> Status,
    file_size: unsafe extern "C" fn(This, View, &mut u64, Error) -> Status,
    read_ranges: unsafe extern "C" fn(This, View, &[u64; 2], u64, *mut u64, Error) -> Status,
}

#[repr(C)]
struct TrainingPlan {
    prefix: Prefix,
    options_json: Bytes,
    order: u64,
}

#[repr(C)]
struct Build<'a> {
    prefix: Prefix,
    spec: This,
    data: &'a TrainingData,
    rows: u64,
    store: &'a Store,
}

#[repr(C)]
struct Load<'a> {
    prefix: Prefix,
    field_json: View,
    details: View,
    format_version: u64,
    store: &'a Store,
}

#[repr(C)]
struct Predicate {
    prefix: Prefix,
    substrait: View,
    substrait_version: [u32; 2],
    schema_ipc: View,
    context_json: View,
}

#[repr(C)]
struct QueryPlan {
    prefix: Prefix,
    accepted: u32,
}

#[repr(C)]
struct Matches {
    prefix: Prefix,
    exactness: u64,
    ids: Bytes,
}

#[repr(C)]
struct Index {
    object: Object,
    search: unsafe extern "C" fn(This, This, &mut Matches, Error) -> Status,
}

#[repr(C)]
struct Plugin {
    object: Object,
    name: extern "C" fn(This) -> View,
    version: extern "C" fn(This) -> u32,
    details_type: extern "C" fn(This) -> View,
    new_training_plan: extern "C" fn(This, This, &mut TrainingPlan, Error) -> Status,
    train_index: unsafe extern "C" fn(&Host, &Build, This, Error) -> Status,
    load_index: unsafe extern "C" fn(This, &Load, *mut Index, Error) -> Status,
    provides_exact_answer: extern "C" fn(This) -> u32,
    plan_query: unsafe extern "C" fn(&Host, &Predicate, &mut QueryPlan, Error) -> Status,
}

#[repr(C)]
struct Export {
    prefix: Prefix,
    contract: View,
    contract_version: u64,
    make: unsafe extern "C" fn(This, *mut Plugin, Error) -> Status,
}

#[repr(C)]
pub struct Manifest {
    prefix: Prefix,
    exports: &'static [&'static Export; 1],
    export_count: u64,
}

macro_rules! attempt {
    ($call:expr) => {
        match $call {
            OK => {}
            failure => return failure,
        }
    };
}

extern "C" fn name(_: This) -> View {
    View::of("rust-nulls")
}

extern "C" fn one(_: This) -> u32 {
    1
}

extern "C" fn new_training_plan(_: This, _: This, plan: &mut TrainingPlan, _: Error) -> Status {
    plan.order = ORDER_BY_ID;
    OK
}

unsafe fn collect_nulls(host: &Host, ipc: Bytes, nulls: &mut Vec<u64>, error: Error) -> Status {
    let (mut schema, mut batch): (ArrowSchema, ArrowArray) = (zeroed(), zeroed());
    let status = (host.ipc_decode)(host.object.this, ipc.view, &mut schema, &mut batch, error);
    ipc.release();
    attempt!(status);
    let valid = *(**batch.children).buffers;
    let ids = *(**batch.children.add(1)).buffers.add(1) as *const u64;
    let is_null = |row: &usize| !valid.is_null() && *valid.add(row / 8) >> (row % 8) & 1 == 0;
    nulls.extend((0..batch.length as usize).filter(is_null).map(|row| *ids.add(row)));
    batch.release.unwrap()(&mut batch);
    schema.release.unwrap()(&mut schema);
    OK
}

unsafe extern "C" fn train_index(host: &Host, build: &Build, _: This, error: Error) -> Status {
    let mut nulls = Vec::new();
    loop {
        let mut ipc: Bytes = zeroed();
        attempt!((build.data.next_batch_ipc)(build.data.object.this, &mut ipc, error));
        if ipc.view.1 == 0 {
            break;
        }
        attempt!(collect_nulls(host, ipc, &mut nulls, error));
    }
    let (store, mut file) = (build.store, 0);
    attempt!((store.create)(store.object.this, FILE, &mut file, error));
    attempt!((store.append)(store.object.this, file, view_of(&nulls), error));
    (store.finish)(store.object.this, file, error)
}

fn view_of(ids: &[u64]) -> View {
    View(ids.as_ptr().cast(), 8 * ids.len() as u64)
}

/// The ids stay the index's, so the bytes have no `free`.
unsafe extern "C" fn search(this: This, _: This, matches: &mut Matches, _: Error) -> Status {
    matches.exactness = EXACT;
    matches.ids = Bytes { view: view_of(&*this.cast::<Vec<u64>>()), free: None, owner: null_mut() };
    OK
}

unsafe extern "C" fn release(this: This) {
    drop(Box::from_raw(this.cast::<Vec<u64>>()))
}

unsafe extern "C" fn load_index(_: This, load: &Load, index: *mut Index, error: Error) -> Status {
    let (store, mut size) = (load.store, 0);
    attempt!((store.file_size)(store.object.this, FILE, &mut size, error));
    let mut nulls = vec![0u64; size as usize / 8];
    let whole = [0, view_of(&nulls).1];
    attempt!((store.read_ranges)(store.object.this, FILE, &whole, 1, nulls.as_mut_ptr(), error));
    let this = Box::into_raw(Box::new(nulls)).cast();
    let object =
        Object { prefix: Prefix::of::<Index>(), capabilities: 0, this, release: Some(release) };
    index.write(Index { object, search });
    OK
}

unsafe extern "C" fn plan_query(
    host: &Host,
    predicate: &Predicate,
    plan: &mut QueryPlan,
    error: Error,
) -> Status {
    let mut op = Bytes { view: View(null(), 0), free: None, owner: null_mut() };
    let context = predicate.context_json;
    attempt!((host.json_text)(host.object.this, context, View::of("op"), 0, &mut op, error));
    plan.accepted =
        (std::slice::from_raw_parts(op.view.0, op.view.1 as usize) == b"is_null") as u32;
    op.release();
    OK
}

unsafe extern "C" fn make(host: This, plugin: *mut Plugin, _: Error) -> Status {
    plugin.write(Plugin {
        object: Object {
            prefix: Prefix::of::<Plugin>(),
            capabilities: 0,
            this: host,
            release: None,
        },
        name,
        version: one,
        details_type: name,
        new_training_plan,
        train_index,
        load_index,
        provides_exact_answer: one,
        plan_query,
    });
    OK
}

#[no_mangle]
pub extern "C" fn ldx_plugin_manifest(_host: *const c_void) -> &'static Manifest {
    const EXPORT: Export = Export {
        prefix: Prefix::of::<Export>(),
        contract: View::of("lakedex.scalar-index-plugin"),
        contract_version: 1,
        make,
    };
    const MANIFEST: &Manifest =
        &Manifest { prefix: Prefix::of::<Manifest>(), exports: &[&EXPORT], export_count: 1 };
    MANIFEST
}
