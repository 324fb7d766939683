//! AWS's storage classes, and the order in which lifecycle rules can move an object through them.

use std::fmt;

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

macro_rules! classes {
    ($($number:literal $class:ident $name:literal,)*) => {
        /// Stored as its number. A record without one is `STANDARD`, and `STANDARD` is not written.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub enum StorageClass {
            #[default]
            $($class = $number,)*
        }

        impl StorageClass {
            pub const ALL: &[Self] = &[$(Self::$class,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$class => $name,)*
                }
            }
        }
    };
}

classes! {
    0 Standard "STANDARD",
    1 ReducedRedundancy "REDUCED_REDUNDANCY",
    2 StandardIa "STANDARD_IA",
    3 IntelligentTiering "INTELLIGENT_TIERING",
    4 OnezoneIa "ONEZONE_IA",
    5 GlacierIr "GLACIER_IR",
    6 Glacier "GLACIER",
    7 DeepArchive "DEEP_ARCHIVE",
    8 Outposts "OUTPOSTS",
    9 Snow "SNOW",
    10 ExpressOnezone "EXPRESS_ONEZONE",
    11 FsxOpenzfs "FSX_OPENZFS",
    12 FsxOntap "FSX_ONTAP",
    13 BackupWarm "AWS_BACKUP_WARM",
    14 BackupLowCostWarm "AWS_BACKUP_LOW_COST_WARM",
}

impl StorageClass {
    /// The classes that a transition can name, from the warmest to the coldest.
    pub const WATERFALL: [Self; 6] = [
        Self::StandardIa,
        Self::IntelligentTiering,
        Self::OnezoneIa,
        Self::GlacierIr,
        Self::Glacier,
        Self::DeepArchive,
    ];

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|class| class.name() == name)
    }

    pub fn from_number(number: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|&class| class as u8 == number)
    }

    /// Its place in the waterfall. `None` is above all of it.
    pub fn depth(self) -> Option<usize> {
        Self::WATERFALL.iter().position(|&class| class == self)
    }

    /// Whether a lifecycle rule can move an object from this class to that one.
    pub fn leads_to(self, class: Self) -> bool {
        self.depth() < class.depth() && (self, class) != (Self::OnezoneIa, Self::GlacierIr)
    }

    /// Whether clients expect to restore such an object before they read it.
    pub fn is_archive(self) -> bool {
        matches!(self, Self::Glacier | Self::DeepArchive)
    }
}

impl fmt::Display for StorageClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl<C> Encode<C> for StorageClass {
    fn encode<W: encode::Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.u8(*self as u8)?.ok()
    }

    fn is_nil(&self) -> bool {
        *self == Self::Standard
    }
}

impl<'b, C> Decode<'b, C> for StorageClass {
    fn decode(decoder: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        let number = Option::<u8>::decode(decoder, context)?.unwrap_or_default();
        Self::from_number(number).ok_or_else(|| decode::Error::message("its storage class is unknown"))
    }

    fn nil() -> Option<Self> {
        Some(Self::Standard)
    }
}
